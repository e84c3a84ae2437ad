"""Decodes EVT3, the EVK4's stream of 16-bit words.

Most words set a row, a time or a column, in an order that no CPU can predict. So those are not told apart: tables say
what each word puts into one packed record, which part of the record it replaces, and whether that is then an event.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from numba import njit

from drivers.formats.decoder import EXT_TRIGGER, LOOK_AHEAD, TIME_HIGH, TRUSTED_STEP_US, Decoder, next_high
from drivers.formats.events import TRIGGER, Columns, EventPacket, Events, Loss, LossKind, Size

ADDR_Y, OTHER_ROW, ADDR_X, VECT_BASE_X, VECT_12, VECT_8, TIME_LOW, CONTINUED_4 = range(8)
OTHERS, CONTINUED_12 = 14, 15
WRAP_US = 1 << 24

_COUNT_IN, _COUNT_OUT = 0x014, 0x016  # The rate controller's counts of events, every 200 µs.
# In two steps of TIME_HIGH. A sensor sends 512 even in the dark, but a converter may leave out the steps of a silence.
_MIN_BUSY_WORDS = 128
_UNKNOWN = -(1 << 62)
_ONE = np.uint64(1)  # Unsigned, an index needs no check for counting from the end.

# A record's bits, from the lowest: 12 of column, 1 of polarity, 12 of row, and the time since the chunk's first epoch.
_POLARITY, _ROW, _TIME = 12, 13, 25
_BEYOND, _NO_ROW = 0x800, 0xFFF  # No sensor reaches either.
_KEPT, _FIRES = np.full(16, -1), (np.arange(16) == ADDR_X).astype(np.uint64)  # By kind of word.
_KEPT[[ADDR_X, ADDR_Y, OTHER_ROW, TIME_LOW]] = -1 << _ROW, ~(0xFFF << _ROW), -1, ~(0xFFF << _TIME)
_RARE, _VALUES = -1, np.arange(1 << 12)
_PUT = np.full((16, len(_VALUES)), _RARE)  # By kind and value.
_PUT[ADDR_X] = _VALUES & 0x7FF | _VALUES >> 11 << _POLARITY
_PUT[ADDR_Y], _PUT[OTHER_ROW], _PUT[TIME_LOW] = np.minimum(_VALUES, _BEYOND) << _ROW, _NO_ROW << _ROW, _VALUES << _TIME
_BITS = _VALUES[:, None] >> np.arange(12) & 1  # Of each vector's mask: how many are set, and which, from the lowest.
_BIT_COUNTS, _SET_BITS = _BITS.sum(axis=1).astype(np.uint8), np.argsort(-_BITS, kind="stable").astype(np.uint8)

# What a decoder carries from chunk to chunk, as it starts. The epoch is the latest TIME_HIGH's time, with its wraps.
_START = {"epoch": 0, "timed": 0, "record": _NO_ROW << _ROW, "base": _UNKNOWN, "polarity": 0, "words": 0, "events": 0}
_START |= {"step_word": _UNKNOWN, "earlier_step_word": _UNKNOWN}  # Where TIME_HIGH last changed.
_START |= {"counter": 0, "bits": 0, "value": 0, "entered": _UNKNOWN, "counted_event": _UNKNOWN, "counted_us": 0}
_STATE = np.dtype([(name, np.int64) for name in _START])


@njit(nogil=True, cache=True)
def _note(losses: list[Loss], loss: Loss) -> None:
    """It joins one that it continues. Two kinds may take turns."""
    for index in range(max(len(losses) - 2, 0), len(losses)):
        kind, start_us, end_us, events = losses[index]
        if kind == loss.kind and start_us <= loss.start_us <= end_us:
            losses[index] = Loss(kind, start_us, max(end_us, loss.end_us), events + loss.events)
            return
    losses.append(loss)


@njit(nogil=True, cache=True)
def _audit(state: Any, event: int, now: int, losses: list[Loss]) -> None:
    """The counts are exact for the events between two of them. A file's first and last interval are not whole."""
    if state.counted_event != _UNKNOWN:
        start_us, missing = min(state.counted_us, now), state.value - (event - state.counted_event)
        if state.entered > state.value:
            _note(losses, Loss(LossKind.DROPPED, start_us, now + 1, state.entered - state.value))
        if missing != 0:  # Negative if a count was lost with the events.
            _note(losses, Loss(LossKind.LOST, start_us, now + 1, max(missing, 0)))
    state.entered, state.counted_event, state.counted_us = _UNKNOWN, event, now


@njit(nogil=True, cache=True)
def _decode(
    words: np.ndarray, last: bool, state: Any, put: np.ndarray, size: Size
) -> tuple[int, Columns, bool, list[tuple[int, int, int]], int, list[Loss]]:
    """One call for a chunk, because after each the thread must wait for the interpreter."""
    room = np.int32(1)  # The narrower, the more of them the CPU adds at once.
    for index in range(len(words)):
        room = np.int32(room + (words[index] >> 12 == ADDR_X) + 12 * (words[index] >> 13 == VECT_12 >> 1))
    records, triggers, losses = np.empty(room, np.int64), [], [Loss(LossKind.GAP, 0, 0, 0)][:0]
    origin, record, count, jumps = state.epoch, state.record, np.uint64(0), 0
    at, end = np.uint64(0 if state.timed else next_high(words, 0, len(words))), np.uint64(len(words))
    while True:
        # The common words. As a function of its own, each call would count references to its arrays: half the speed.
        while at < end:
            kind, part = words[at] >> np.uint16(12), put[words[at]]
            if part == _RARE:
                break
            record = record & _KEPT[kind] | part
            records[count] = record
            count += _FIRES[kind]
            at += _ONE
        if at == end:
            break
        index, word, at = int(np.int64(at)), int(np.int64(words[at])), at + _ONE
        code, value = word >> 12, word & 0xFFF
        if code == VECT_BASE_X:
            state.base, state.polarity = value & 0x7FF, value >> 11
        elif code in (VECT_12, VECT_8) and state.base != _UNKNOWN:
            length = 12 if code == VECT_12 else 8
            first, mask = record & _KEPT[ADDR_X] | state.polarity << _POLARITY | state.base, value & (1 << length) - 1
            for bit in range(12):  # All 12 are quicker than a loop whose end the CPU cannot predict.
                records[count + np.uint64(bit)] = first + _SET_BITS[mask, bit]
            count, state.base = count + np.uint64(_BIT_COUNTS[mask]), min(state.base + length, _BEYOND)
        elif code == OTHERS:
            state.counter, state.bits, state.value = value, 0, 0
        elif code in (CONTINUED_12, CONTINUED_4) and state.bits <= 24:
            state.value += (value if code == CONTINUED_12 else value & 0xF) << state.bits
            state.bits += 12
            if state.bits > 24 and state.counter == _COUNT_IN:
                state.entered = state.value
            elif state.bits > 24 and state.counter == _COUNT_OUT:
                _audit(state, state.events + np.int64(count), origin + (record >> _TIME), losses)
        elif code == EXT_TRIGGER:
            triggers.append((origin + (record >> _TIME), value & 1, value >> 8))
        elif code == TIME_HIGH:
            before, high = state.epoch, state.epoch >> 12 & 0xFFF
            step = value - high & 0xFFF
            if state.timed and TRUSTED_STEP_US < step << 12 < WRAP_US - TRUSTED_STEP_US:
                following = next_high(words, index + 1, LOOK_AHEAD)
                if following == len(words) and not last and len(words) - index <= LOOK_AHEAD:
                    end = np.uint64(index)
                    break
                if following < len(words) and words[following] - high & 0xFFF <= 2:
                    continue  # The count goes on where it was, so this word is corrupt.
            state.epoch = epoch = (0 if before < 0 else (before >> 24) + (high - value >= 2048)) << 24 | value << 12
            if state.timed and step != 1:
                jumps += 1
                if state.words + index - state.earlier_step_word >= _MIN_BUSY_WORDS:
                    _note(losses, Loss(LossKind.GAP, min(before, epoch), max(before, epoch) + (1 << 12), 0))
                    state.counted_event = _UNKNOWN
            if state.timed:
                state.earlier_step_word, state.step_word = state.step_word, state.words + index
            record, state.timed = epoch - origin << _TIME | record & ~_KEPT[ADDR_Y], 1
            put[TIME_HIGH << 12 | high], put[word] = _RARE, 0  # Its repeats change nothing.
    state.record = record - (state.epoch - origin << _TIME)
    state.words, state.events = state.words + np.int64(end), state.events + np.int64(count)
    columns, on_sensor = _unpack(records[:count], origin, size)
    return int(np.int64(end)), columns, on_sensor, triggers, jumps, losses


@njit(nogil=True, cache=True)
def _unpack(records: np.ndarray, origin: int, size: Size) -> tuple[Columns, bool]:
    """The times take the records' place. Also returns whether every event is on the sensor."""
    xs, ys, ps = np.empty(len(records), np.uint16), np.empty(len(records), np.uint16), np.empty(len(records), np.uint8)
    strays = np.uint8(0)
    for index in range(len(records)):
        record = records[index]
        x, y = np.uint16(record & 0xFFF), np.uint16(record >> _ROW & 0xFFF)
        records[index], xs[index], ys[index], ps[index] = origin + (record >> _TIME), x, y, record >> _POLARITY & 1
        strays |= np.uint8((x >= size.width) | (y >= size.height))
    return (records, xs, ys, ps), not strays


class Evt3Decoder(Decoder):
    """Follows OpenEB, but checks columns, takes vector words one by one, and skips a lone corrupt TIME_HIGH."""

    word = np.dtype("<u2")

    def __init__(self, size: Size, start_us: int = -1) -> None:
        super().__init__(size, start_us)
        self._put, self._state = _PUT.flatten(), np.array([tuple(_START.values())], _STATE)[0]
        self._state["epoch"] = start_us >> 12 << 12

    def _decode(self, words: np.ndarray, last: bool) -> tuple[int, EventPacket]:
        used, columns, on_sensor, edges, jumps, losses = _decode(words, last, self._state, self._put, self.size)
        events, until_us = Events(*columns), max(int(self._state["epoch"]), -1)
        packet = EventPacket(events, np.array(edges, TRIGGER), until_us, 0, jumps, tuple(losses))
        return used, packet if on_sensor else self._on_sensor(replace(packet, events=events[events.y != _NO_ROW]))
