"""Decodes EVT2, the 32-bit words of Gen3 cameras, and EVT2.1, which adds a mask of 32 columns to each word."""

from typing import ClassVar

import numpy as np
from numba import njit

from drivers.formats.decoder import EXT_TRIGGER, LOOK_AHEAD, TIME_HIGH, TRUSTED_STEP_US, Decoder, next_high
from drivers.formats.events import TRIGGER, Columns, EventPacket, Events

_ON = 1
_WRAP_US, _WRAP_MARGIN_US = 1 << 34, 10_000
_BIT_COUNTS = np.array([bits.bit_count() for bits in range(1 << 11)])
_BIT_PLACES = np.zeros(37, np.int64)  # Each of 32 bits leaves another remainder by 37.
_BIT_PLACES[[(1 << bit) % 37 for bit in range(32)]] = range(32)


@njit(nogil=True, cache=True)
def _decode(
    words: np.ndarray, masks: np.ndarray | None, last: bool, epoch: int, timed: bool
) -> tuple[int, Columns, list[tuple[int, int, int]], int, bool]:
    room, used, count = len(words) if masks is None else 0, len(words), 0
    triggers = []
    if masks is not None:
        for bits in masks:
            room += _BIT_COUNTS[bits & 0x7FF] + _BIT_COUNTS[bits >> 11 & 0x7FF] + _BIT_COUNTS[bits >> 22]
    ts, ps = np.empty(room, np.int64), np.empty(room, np.uint8)
    xs, ys = np.empty(room, np.uint16), np.empty(room, np.uint16)
    for index in range(0 if timed else next_high(words, 0, len(words)), len(words)):
        word = int(np.int64(words[index]))
        kind, now = word >> 28, epoch | word >> 22 & 0x3F
        if kind <= _ON:
            x, mask = word >> 11 & 0x7FF, 1 if masks is None else int(np.int64(masks[index]))
            while mask:
                column = x if masks is None else x + _BIT_PLACES[(mask & -mask) % 37]
                ts[count], xs[count], ys[count], ps[count] = now, column, word & 0x7FF, kind
                count, mask = count + 1, mask & mask - 1
        elif kind == TIME_HIGH:
            new = max(epoch, 0) // _WRAP_US * _WRAP_US + ((word & 0xFFFFFFF) << 6)
            if timed and abs(new - epoch) > TRUSTED_STEP_US:
                following = next_high(words, index + 1, LOOK_AHEAD)
                if following == len(words) and not last and len(words) - index <= LOOK_AHEAD:
                    used = index
                    break
                if following < len(words) and ((words[following] << 6) - epoch) % _WRAP_US < (new - epoch) % _WRAP_US:
                    continue  # The count goes on from before it, so this word is corrupt.
            epoch, timed = new + _WRAP_US * (epoch - new >= _WRAP_US - _WRAP_MARGIN_US), True
        elif kind == EXT_TRIGGER:
            triggers.append((now, word & 1, word >> 8 & 0x1F))
    return used, (ts[:count], xs[:count], ys[:count], ps[:count]), triggers, epoch, timed


class Evt2Decoder(Decoder):
    word: ClassVar[np.dtype] = np.dtype("<u4")
    _timed = False

    def _decode(self, words: np.ndarray, last: bool) -> tuple[int, EventPacket]:
        words, masks = (words["word"], words["mask"]) if self.word.names else (words, None)
        used, columns, edges, self._clock_us, self._timed = _decode(words, masks, last, self._clock_us, self._timed)
        return used, self._on_sensor(EventPacket(Events(*columns), np.array(edges, TRIGGER), self._clock_us))


class Evt21Decoder(Evt2Decoder):
    word = np.dtype([("mask", "<u4"), ("word", "<u4")])


class LegacyEvt21Decoder(Evt2Decoder):
    """The IMX636 and Gen4.1 send the two halves the other way round."""

    word = np.dtype([("word", "<u4"), ("mask", "<u4")])
