"""Decodes EVT3, the EVK4's stream of 16-bit words.

Most words set a row, a time or a column, in an order that no CPU can predict. So those are not told apart: tables say
which part of one packed record each kind replaces, and whether the record is then an event.
"""

import numpy as np
from numba import njit

from drivers.events.batch import TRIGGER, Batch, Columns, Events, Size
from drivers.events.decoder import Decoder

ADDR_Y, OTHER_ROW, ADDR_X, VECT_BASE_X, VECT_12, VECT_8, TIME_LOW = range(7)
CONTINUED_4, TIME_HIGH, EXT_TRIGGER, OTHERS, CONTINUED_12 = 7, 8, 10, 14, 15
WRAP_US = 1 << 24

_COUNT_IN, _COUNT_OUT = 0x014, 0x016  # The rate controller's counts of events, every 200 µs.
_NO_BASE, _NO_COUNTER = -1, -1
_TRUSTED_STEP = 16  # A longer step of TIME_HIGH must be borne out by the next one.
_LOOK_AHEAD = 1 << 16

# A record's bits, from the lowest: 11 of column, 1 of polarity, 13 of row, and the time since the chunk's origin.
_ROW_SHIFT, _TIME_SHIFT = 12, 25
_NO_ROW, _ROW_BITS = 0x1000, 0x1FFF << _ROW_SHIFT
_KEPT, _PLACE, _FIRES = range(3)
_TABLES = np.array([[-1] * 16, [0] * 16, [0] * 16], np.int64)
_TABLES[:, ADDR_X] = ~0xFFF, 1, 1
_TABLES[:, ADDR_Y] = ~_ROW_BITS, 1 << _ROW_SHIFT, 0
_TABLES[:, TIME_LOW] = ~(0xFFF << _TIME_SHIFT), 1 << _TIME_SHIFT, 0
_LOWEST_BIT = np.array([(mask & -mask).bit_length() - 1 for mask in range(1 << 12)], np.int8)


@njit(nogil=True, cache=True)
def _count(words: np.ndarray) -> tuple[int, int]:
    """Returns upper bounds on the events and the triggers."""
    events = triggers = np.int32(0)  # The narrower, the more of them the CPU adds at once.
    for index in range(len(words)):
        kind = words[index] >> 12
        events = np.int32(events + (kind == ADDR_X) + 12 * (kind == VECT_12) + 8 * (kind == VECT_8))
        triggers = np.int32(triggers + (kind == EXT_TRIGGER))
    return int(events), int(triggers)


@njit(nogil=True, cache=True)
def _next_high(words: np.ndarray, start: int) -> int:
    for index in range(start, min(start + _LOOK_AHEAD, len(words))):
        if words[index] >> 12 == TIME_HIGH:
            return words[index] & 0xFFF
    return -1


# Without numba's runtime, or each call would count references to its arrays.
@njit(cache=True, _nrt=False)  # type: ignore[call-overload]
def _decode_common(
    words: np.ndarray, start: int, rare: np.ndarray, record: int, records: np.ndarray, count: np.uint64
) -> tuple[int, int, np.uint64]:
    """Stops at a rare word. In a function of its own, all that this loop needs stays in the CPU's registers."""
    index, end = np.uint64(start), np.uint64(len(words))  # Unsigned, they need no check for counting from the end.
    while index < end:
        word = words[index]
        if rare[word]:
            break
        kind = word >> np.uint16(12)
        record = record & _TABLES[_KEPT, kind] | int(np.int64(word & np.uint16(0xFFF))) * _TABLES[_PLACE, kind]
        records[count] = record
        count += np.uint64(_TABLES[_FIRES, kind])
        index += np.uint64(1)
    return int(np.int64(index)), record, count


@njit(nogil=True, cache=True)
def _decode(
    words: np.ndarray,
    last: bool,
    state: np.ndarray,
    origin: int,
    records: np.ndarray,
    triggers: np.ndarray,
    counted: np.ndarray,
) -> tuple[int, int, int, int]:
    # `epoch` is the time of the latest TIME_HIGH, wraps included.
    epoch, now, row, base, polarity, timed, counter, bit_shift = state
    record = (now - origin) << _TIME_SHIFT | row << _ROW_SHIFT
    count = np.uint64(0)
    trigger_count = jumps = 0
    used = len(words)
    rare = np.ones(1 << 16, np.bool_)  # By word. Before the first TIME_HIGH, all are.
    if timed:
        _mark_common(rare)
        rare[TIME_HIGH << 12 | (epoch >> 12) & 0xFFF] = False
    index = -1
    while True:
        index, record, count = _decode_common(words, index + 1, rare, record, records, count)
        if index == len(words):
            break
        word = words[index]
        kind, value = word >> np.uint16(12), int(np.int64(word & np.uint16(0xFFF)))
        if kind == TIME_HIGH:
            high = (epoch >> 12) & 0xFFF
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
            epoch = (wraps << 24) | (value << 12)
            record = (epoch - origin) << _TIME_SHIFT | record & _ROW_BITS
            rare[TIME_HIGH << 12 | high], rare[word] = True, False
            if not timed:
                timed = 1
                _mark_common(rare)
        elif not timed:
            continue
        elif kind == VECT_BASE_X:
            base, polarity = value & 0x7FF, value >> 11
        elif kind in (VECT_12, VECT_8) and base != _NO_BASE:
            length, rest = 12 if kind == VECT_12 else 8, record & ~0xFFF | polarity << 11
            value &= (1 << length) - 1
            while value:
                # A column beyond 11 bits is on no sensor. It gets a row that is on none either.
                column = base + _LOWEST_BIT[value]
                records[count] = rest | column if column <= 0x7FF else rest | 0xFFF << _ROW_SHIFT
                count += np.uint64(1)
                value &= value - 1
            base += length
        elif kind == EXT_TRIGGER:
            trigger = triggers[trigger_count]
            trigger.t, trigger.rising, trigger.channel = origin + (record >> _TIME_SHIFT), value & 1, value >> 8
            trigger_count += 1
        elif kind == OTHER_ROW:
            record = record & ~_ROW_BITS | _NO_ROW << _ROW_SHIFT
        elif kind == OTHERS:
            counter, bit_shift = 0 if value == _COUNT_IN else 1 if value == _COUNT_OUT else _NO_COUNTER, 0
        elif kind in (CONTINUED_12, CONTINUED_4) and counter != _NO_COUNTER and bit_shift <= 24:
            counted[counter] += (value if kind == CONTINUED_12 else value & 0xF) << bit_shift
            bit_shift += 12
    now, row = origin + (record >> _TIME_SHIFT), (record & _ROW_BITS) >> _ROW_SHIFT
    state[:] = epoch, now, row, base, polarity, timed, counter, bit_shift
    return used, int(count), trigger_count, jumps


@njit(nogil=True, cache=True)
def _mark_common(rare: np.ndarray) -> None:
    for kind in (ADDR_X, ADDR_Y, TIME_LOW):
        rare[kind << 12 : kind + 1 << 12] = False


@njit(nogil=True, cache=True)
def _unpack(records: np.ndarray, origin: int, size: Size) -> tuple[Columns, bool]:
    """The times take the records' place. Also returns whether every event is on the sensor."""
    xs, ys, ps = np.empty(len(records), np.uint16), np.empty(len(records), np.uint16), np.empty(len(records), np.uint8)
    strays = np.uint8(0)
    for index in range(len(records)):
        record = records[index]
        x, y = np.uint16(record & 0x7FF), np.uint16((record & _ROW_BITS) >> _ROW_SHIFT)
        records[index], xs[index], ys[index], ps[index] = origin + (record >> _TIME_SHIFT), x, y, (record >> 11) & 1
        strays |= np.uint8((x >= size.width) | (y >= size.height))
    return (records, xs, ys, ps), not strays


@njit(nogil=True, cache=True)
def _decode_chunk(
    words: np.ndarray, last: bool, state: np.ndarray, size: Size, counted: np.ndarray
) -> tuple[int, Columns, bool, np.ndarray, int]:
    """One call, because after each the thread must wait for the interpreter."""
    most_events, most_triggers = _count(words)
    records, triggers, origin = np.empty(most_events + 1, np.int64), np.empty(most_triggers, TRIGGER), state[0]
    used, count, edges, jumps = _decode(words, last, state, origin, records, triggers, counted)
    columns, on_sensor = _unpack(records[:count], origin, size)
    return used, columns, on_sensor, triggers[:edges], jumps


class Evt3Decoder(Decoder):
    """Follows OpenEB, but checks columns, takes vector words one by one, and skips a lone corrupt TIME_HIGH."""

    word = np.dtype("<u2")

    def _initial_state(self, start_us: int) -> np.ndarray:
        return np.array([start_us >> 12 << 12, 0, _NO_ROW, _NO_BASE, 0, 0, _NO_COUNTER, 0], np.int64)

    def _decode(self, words: np.ndarray, last: bool) -> tuple[int, Batch]:
        counted = np.zeros(2, np.int64)
        used, columns, on_sensor, triggers, jumps = _decode_chunk(words, last, self._state, self.size, counted)
        events, outside = Events(*columns), 0
        if not on_sensor:
            inside = (events.x < self.size.width) & (events.y < self.size.height)
            outside, events = int(np.count_nonzero(~inside & (events.y < _NO_ROW))), events[inside]
        return used, Batch(events, triggers, max(int(self._state[0]), -1), outside, jumps, *counted.tolist())
