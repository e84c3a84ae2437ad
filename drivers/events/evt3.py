"""Decodes EVT3, the EVK4's stream of 16-bit words."""

import numpy as np
from numba import njit

from drivers.events.batch import TRIGGER, Batch, Columns, Events, Size
from drivers.events.decoder import Decoder

ADDR_Y, OTHER_ROW, ADDR_X, VECT_BASE_X, VECT_12, VECT_8, TIME_LOW = range(7)
CONTINUED_4, TIME_HIGH, EXT_TRIGGER, OTHERS, CONTINUED_12 = 7, 8, 10, 14, 15
WRAP_US = 1 << 24

_COUNT_IN, _COUNT_OUT = 0x014, 0x016  # The rate controller's counts of events, every 200 µs.
_NO_ROW, _NO_BASE, _NO_COUNTER = -1, -1, -1
_TRUSTED_STEP = 16  # A longer step of TIME_HIGH must be borne out by the next one.
_LOOK_AHEAD = 1 << 16


@njit(nogil=True, cache=True)
def _count(words: np.ndarray) -> tuple[int, int]:
    """Returns upper bounds on the events and the triggers."""
    events = triggers = 0
    for index in range(len(words)):
        kind = words[index] >> 12
        events += (kind == ADDR_X) + 12 * (kind == VECT_12) + 8 * (kind == VECT_8)
        triggers += kind == EXT_TRIGGER
    return events, triggers


@njit(nogil=True, cache=True)
def _next_high(words: np.ndarray, start: int) -> int:
    for index in range(start, min(start + _LOOK_AHEAD, len(words))):
        if words[index] >> 12 == TIME_HIGH:
            return words[index] & 0xFFF
    return -1


@njit(nogil=True, cache=True)
def _decode(
    words: np.ndarray,
    last: bool,
    state: np.ndarray,
    size: Size,
    out: Columns,
    triggers: np.ndarray,
    counted: np.ndarray,
) -> tuple[int, int, int, int, int]:
    # `epoch` is the time of the latest TIME_HIGH, wraps included.
    epoch, now, row, base, polarity, timed, counter, bit_shift = state
    width, height = size
    ts, xs, ys, ps = out
    count = np.uint64(0)
    trigger_count = outside = jumps = 0
    used = len(words)
    for index in range(len(words)):
        word = int(np.int64(words[index]))
        kind, value = word >> 12, word & 0xFFF
        if kind == ADDR_X:
            if row != _NO_ROW:
                if (value & 0x7FF) < width and row < height:
                    ts[count], xs[count], ys[count], ps[count] = now, value & 0x7FF, row, value >> 11
                    count += np.uint64(1)
                else:
                    outside += 1
        elif kind == TIME_HIGH:
            high = (epoch >> 12) & 0xFFF
            if timed and value == high:
                continue
            step = (value - high) & 0xFFF
            if timed and _TRUSTED_STEP < step < 4096 - _TRUSTED_STEP:
                following = _next_high(words, index + 1)
                if following < 0 and not last and len(words) - index <= _LOOK_AHEAD:
                    used = index
                    break
                if following >= 0 and (following - high) & 0xFFF <= 2:
                    continue  # The count goes on where it was, so this word is corrupt.
            jumps += timed and step != 1
            wraps = 0 if epoch < 0 else (epoch >> 24) + (high - value >= 2048)
            epoch = now = (wraps << 24) | (value << 12)
            timed = 1
        elif not timed:
            continue
        elif kind == ADDR_Y:
            row = value
        elif kind == TIME_LOW:
            now = epoch | value
        elif kind == VECT_BASE_X:
            base, polarity = value & 0x7FF, value >> 11
        elif kind in (VECT_12, VECT_8) and base != _NO_BASE:
            length = 12 if kind == VECT_12 else 8
            for bit in range(length if row != _NO_ROW else 0):
                present = (value >> bit) & 1
                inside = base + bit < width and row < height
                ts[count], xs[count], ys[count], ps[count] = now, base + bit, row, polarity
                count += np.uint64(present & inside)
                outside += present & (not inside)
            base += length
        elif kind == EXT_TRIGGER:
            trigger = triggers[trigger_count]
            trigger.t, trigger.rising, trigger.channel = now, value & 1, value >> 8
            trigger_count += 1
        elif kind == OTHER_ROW:
            row = _NO_ROW
        elif kind == OTHERS:
            counter, bit_shift = 0 if value == _COUNT_IN else 1 if value == _COUNT_OUT else _NO_COUNTER, 0
        elif kind in (CONTINUED_12, CONTINUED_4) and counter != _NO_COUNTER and bit_shift <= 24:
            counted[counter] += (value if kind == CONTINUED_12 else value & 0xF) << bit_shift
            bit_shift += 12
    state[:] = epoch, now, row, base, polarity, timed, counter, bit_shift
    return used, int(count), trigger_count, outside, jumps


class Evt3Decoder(Decoder):
    """Follows OpenEB, but checks columns, takes vector words one by one, and skips a lone corrupt TIME_HIGH."""

    word = np.dtype("<u2")

    def _initial_state(self, start_us: int) -> np.ndarray:
        return np.array([start_us >> 12 << 12, 0, _NO_ROW, _NO_BASE, 0, 0, _NO_COUNTER, 0], np.int64)

    def _decode(self, words: np.ndarray, last: bool) -> tuple[int, Batch]:
        most_events, most_triggers = _count(words)
        events, triggers = Events.allocate(most_events), np.empty(most_triggers, TRIGGER)
        counted = np.zeros(2, np.int64)
        used, count, edges, outside, jumps = _decode(
            words, last, self._state, self.size, events.columns, triggers, counted
        )
        return used, Batch(
            events[:count], triggers[:edges], max(int(self._state[0]), -1), outside, jumps, *counted.tolist()
        )
