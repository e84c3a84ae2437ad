"""Decodes EVT2, the 32-bit words of Gen3 cameras, and EVT2.1, which adds a mask of 32 columns to each word."""

from typing import ClassVar

import numpy as np
from numba import njit

from drivers.formats.decoder import Decoder
from drivers.formats.events import TRIGGER, Columns, EventPacket, Events, Size

_ON, _TIME_HIGH, _EXT_TRIGGER = 1, 8, 10
_WRAP_US = 1 << 34
_WRAP_MARGIN_US = 10_000
_TRUSTED_STEP_US = 65_000  # A longer step of TIME_HIGH must be borne out by the next one.
_LOOK_AHEAD = 1 << 16
_BIT_PLACES = np.zeros(37, np.int64)  # Each of 32 bits leaves another remainder by 37.
_BIT_PLACES[[(1 << bit) % 37 for bit in range(32)]] = range(32)


@njit(nogil=True, cache=True)
def _next_high(words: np.ndarray, start: int) -> int:
    for index in range(start, min(start + _LOOK_AHEAD, len(words))):
        if words[index] >> 28 == _TIME_HIGH:
            return int(np.int64(words[index]) & 0xFFFFFFF) << 6
    return -1


@njit(nogil=True, cache=True)
def _count_masked(words: np.ndarray, masks: np.ndarray) -> int:
    count = 0
    for index in range(len(words)):
        bits = np.int64(masks[index]) * (words[index] >> 28 <= _ON)
        bits -= bits >> 1 & 0x55555555
        bits = (bits & 0x33333333) + (bits >> 2 & 0x33333333)
        count += ((bits + (bits >> 4)) & 0x0F0F0F0F) * 0x01010101 >> 24 & 0xFF
    return count


@njit(nogil=True, cache=True)
def _decode(
    words: np.ndarray,
    masks: np.ndarray | None,
    last: bool,
    state: np.ndarray,
    size: Size,
    out: Columns,
    triggers: np.ndarray,
) -> tuple[int, int, int, int]:
    epoch, timed = state
    ts, xs, ys, ps = out
    count = trigger_count = outside = 0
    used = len(words)
    for index in range(len(words)):
        word = np.int64(words[index])
        kind, now = word >> 28, epoch | (word >> 22) & 0x3F
        if kind == _TIME_HIGH:
            new = max(epoch, 0) // _WRAP_US * _WRAP_US + ((word & 0xFFFFFFF) << 6)
            if timed and abs(new - epoch) > _TRUSTED_STEP_US:
                following = _next_high(words, index + 1)
                if following < 0 and not last and len(words) - index <= _LOOK_AHEAD:
                    used = index
                    break
                if following >= 0 and (following - epoch) % _WRAP_US < (new - epoch) % _WRAP_US:
                    continue  # The count goes on from before it, so this word is corrupt.
            epoch = new + _WRAP_US * (epoch - new >= _WRAP_US - _WRAP_MARGIN_US)
            timed = 1
        elif timed and kind <= _ON:
            x, y = (word >> 11) & 0x7FF, word & 0x7FF
            mask = 1 if masks is None else int(np.int64(masks[index]))
            while mask:
                column = x if masks is None else x + _BIT_PLACES[(mask & -mask) % 37]
                mask &= mask - 1
                if column < size.width and y < size.height:
                    ts[count], xs[count], ys[count], ps[count] = now, column, y, kind
                    count += 1
                else:
                    outside += 1
        elif timed and kind == _EXT_TRIGGER:
            trigger = triggers[trigger_count]
            trigger.t, trigger.rising, trigger.channel = now, word & 1, (word >> 8) & 0x1F
            trigger_count += 1
    state[:] = epoch, timed
    return used, count, trigger_count, outside


class Evt2Decoder(Decoder):
    word: ClassVar[np.dtype] = np.dtype("<u4")

    def _initial_state(self, start_us: int) -> np.ndarray:
        return np.array([start_us, 0], np.int64)

    def _decode(self, words: np.ndarray, last: bool) -> tuple[int, EventPacket]:
        return self._decode_masked(words, None, len(words), last)

    def _decode_masked(
        self, words: np.ndarray, masks: np.ndarray | None, room: int, last: bool
    ) -> tuple[int, EventPacket]:
        events, triggers = Events.allocate(room), np.empty(len(words), TRIGGER)
        used, count, edges, outside = _decode(words, masks, last, self._state, self.size, events.columns, triggers)
        return used, EventPacket(events[:count], triggers[:edges].copy(), int(self._state[0]), outside)


class Evt21Decoder(Evt2Decoder):
    word = np.dtype([("mask", "<u4"), ("word", "<u4")])

    def _decode(self, words: np.ndarray, last: bool) -> tuple[int, EventPacket]:
        return self._decode_masked(words["word"], words["mask"], _count_masked(words["word"], words["mask"]), last)


class LegacyEvt21Decoder(Evt21Decoder):
    """The IMX636 and Gen4.1 send the two halves the other way round."""

    word = np.dtype([("word", "<u4"), ("mask", "<u4")])
