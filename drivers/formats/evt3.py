"""Decodes EVT3, the EVK4's stream of 16-bit words.

Most words set a row, a time or a column, in an order that no CPU can predict. So those are not told apart: tables say
which part of one packed record each kind replaces, and whether the record is then an event.
"""

import numpy as np
from numba import njit

from drivers.formats.decoder import Decoder
from drivers.formats.events import TRIGGER, Columns, EventPacket, Events, Loss, LossKind, Size

ADDR_Y, OTHER_ROW, ADDR_X, VECT_BASE_X, VECT_12, VECT_8, TIME_LOW = range(7)
CONTINUED_4, TIME_HIGH, EXT_TRIGGER, OTHERS, CONTINUED_12 = 7, 8, 10, 14, 15
WRAP_US = 1 << 24

_COUNT_IN, _COUNT_OUT = 0x014, 0x016  # The rate controller's counts of events, every 200 µs.
_NO_BASE, _NO_COUNTER, _UNKNOWN = -1, -1, -(1 << 62)
_GAP, _DROPPED, _LOST = int(LossKind.GAP), int(LossKind.DROPPED), int(LossKind.LOST)
_MAX_LOSSES = 256  # Of one kind in one chunk. The last takes up the rest.
# In two steps of TIME_HIGH. A sensor sends 512 even in the dark, but a converter may leave out the steps of a silence.
_MIN_BUSY_WORDS = 128
# The audit's state. Words and events are counted from the chunk's start, so those of earlier chunks are negative.
_VALUE, _ENTERED, _INTERVAL_EVENT, _INTERVAL_US, _STEP_WORD, _EARLIER_STEP_WORD = range(6)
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


@njit(nogil=True, cache=True)
def _note_loss(losses: np.ndarray, start_us: int, end_us: int, events: int) -> None:
    """Takes the table of one kind. Its first row holds the number of the others."""
    last = losses[0, 0]
    if last < _MAX_LOSSES and (last == 0 or start_us > losses[last, 1]):
        losses[0, 0] = last = last + 1
        losses[last, 0] = start_us
    losses[last, 0], losses[last, 1] = min(losses[last, 0], start_us), max(losses[last, 1], end_us)
    losses[last, 2] += events


@njit(nogil=True, cache=True)
def _end_interval(audit: np.ndarray, count: int, now: int, losses: np.ndarray) -> None:
    """The counts are exact for the events between two of them. A file's first and last interval are not whole."""
    if audit[_INTERVAL_EVENT] != _UNKNOWN:
        start_us, left = min(audit[_INTERVAL_US], now), audit[_VALUE]
        if audit[_ENTERED] > left:
            _note_loss(losses[_DROPPED], start_us, now + 1, audit[_ENTERED] - left)
        missing = left - (count - audit[_INTERVAL_EVENT])
        if missing != 0:  # Negative if a count was lost with the events.
            _note_loss(losses[_LOST], start_us, now + 1, max(missing, 0))
    audit[_ENTERED], audit[_INTERVAL_EVENT], audit[_INTERVAL_US] = _UNKNOWN, count, now


@njit(nogil=True, cache=True)
def _decode(
    words: np.ndarray,
    last: bool,
    state: np.ndarray,
    origin: int,
    records: np.ndarray,
    triggers: np.ndarray,
    audit: np.ndarray,
    losses: np.ndarray,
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
        # The common words. As a function of its own, each call would count references to its arrays: half the speed.
        at, end = np.uint64(index + 1), np.uint64(len(words))  # Unsigned, they need no check for counting from the end.
        while at < end:
            word = words[at]
            if rare[word]:
                break
            kind = word >> np.uint16(12)
            record = record & _TABLES[_KEPT, kind] | int(np.int64(word & np.uint16(0xFFF))) * _TABLES[_PLACE, kind]
            records[count] = record
            count += np.uint64(_TABLES[_FIRES, kind])
            at += np.uint64(1)
        index = int(np.int64(at))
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
            wraps = 0 if epoch < 0 else (epoch >> 24) + (high - value >= 2048)
            before, epoch = epoch, (wraps << 24) | (value << 12)
            if timed and step != 1:
                jumps += 1
                if index - audit[_EARLIER_STEP_WORD] >= _MIN_BUSY_WORDS:
                    _note_loss(losses[_GAP], min(before, epoch), max(before, epoch) + (1 << 12), 0)
                    audit[_INTERVAL_EVENT] = _UNKNOWN
            if timed:
                audit[_EARLIER_STEP_WORD], audit[_STEP_WORD] = audit[_STEP_WORD], index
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
            audit[_VALUE] = 0
        elif kind in (CONTINUED_12, CONTINUED_4) and counter != _NO_COUNTER and bit_shift <= 24:
            audit[_VALUE] += (value if kind == CONTINUED_12 else value & 0xF) << bit_shift
            bit_shift += 12
            if bit_shift > 24 and counter == 0:
                audit[_ENTERED] = audit[_VALUE]
            elif bit_shift > 24:
                _end_interval(audit, int(np.int64(count)), origin + (record >> _TIME_SHIFT), losses)
    if audit[_INTERVAL_EVENT] != _UNKNOWN:
        audit[_INTERVAL_EVENT] -= np.int64(count)
    audit[_STEP_WORD:] -= used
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
    words: np.ndarray, last: bool, state: np.ndarray, size: Size, audit: np.ndarray, losses: np.ndarray
) -> tuple[int, Columns, bool, np.ndarray, int]:
    """One call, because after each the thread must wait for the interpreter."""
    max_events, max_triggers = _count(words)
    records, triggers, origin = np.empty(max_events + 1, np.int64), np.empty(max_triggers, TRIGGER), state[0]
    used, count, edges, jumps = _decode(words, last, state, origin, records, triggers, audit, losses)
    columns, on_sensor = _unpack(records[:count], origin, size)
    return used, columns, on_sensor, triggers[:edges], jumps


class Evt3Decoder(Decoder):
    """Follows OpenEB, but checks columns, takes vector words one by one, and skips a lone corrupt TIME_HIGH."""

    word = np.dtype("<u2")

    def __init__(self, size: Size, start_us: int = -1) -> None:
        super().__init__(size, start_us)
        self._audit = np.full(6, _UNKNOWN, np.int64)

    def _initial_state(self, start_us: int) -> np.ndarray:
        return np.array([start_us >> 12 << 12, 0, _NO_ROW, _NO_BASE, 0, 0, _NO_COUNTER, 0], np.int64)

    def _decode(self, words: np.ndarray, last: bool) -> tuple[int, EventPacket]:
        found = np.zeros((3, 1 + _MAX_LOSSES, 3), np.int64)
        used, columns, on_sensor, triggers, jumps = _decode_chunk(
            words, last, self._state, self.size, self._audit, found
        )
        losses = tuple(
            Loss(LossKind(kind), *row)
            for kind, count in enumerate(found[:, 0, 0].tolist())
            for row in found[kind, 1 : 1 + count].tolist()
        )
        events, outside = Events(*columns), 0
        if not on_sensor:
            inside = (events.x < self.size.width) & (events.y < self.size.height)
            outside, events = int(np.count_nonzero(~inside & (events.y < _NO_ROW))), events[inside]
        return used, EventPacket(events, triggers, max(int(self._state[0]), -1), outside, jumps, losses)
