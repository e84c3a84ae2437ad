"""The events between two frames, summed for each pixel."""

import numpy as np
from numba import njit

from drivers.formats.events import Columns, Events

TIME_UNIT_US, LAST_TIME = 1024, 255
_FULL = 255


@njit(nogil=True, cache=True)
def _add(events: Columns, from_us: int, records: np.ndarray) -> None:
    ts, xs, ys, ps = events
    fields, width = records.reshape(-1), np.uint64(records.shape[1])
    for index in range(len(ts)):
        at = np.uint64(4) * (np.uint64(ys[index]) * width + np.uint64(xs[index]))  # Unsigned, it needs no range check.
        count, polarity, time = at + np.uint64(ps[index]), at + np.uint64(2), at + np.uint64(3)
        fields[count] += fields[count] < _FULL
        elapsed = min(abs(ts[index] - from_us) // TIME_UNIT_US, LAST_TIME)
        if elapsed >= fields[time]:
            fields[polarity], fields[time] = 2 * ps[index] - 1, elapsed


@njit(inline="always")
def counts(record: np.uint32) -> tuple[np.float32, np.float32]:
    """OFF, then ON."""
    return np.float32(np.uint8(record)), np.float32(np.uint8(record >> 8))


@njit(inline="always")
def polarity(record: np.uint32) -> np.float32:
    """Of the last event, in this slice or an earlier one: -1 or 1, or 0 before the first."""
    return np.float32(np.int8(record >> 16))


@njit(inline="always")
def time(record: np.uint32) -> np.float32:
    """Of the last event in this slice."""
    return np.float32(np.uint8(record >> 24)) + np.float32(0.5)


@njit(inline="always")
def emptied(record: np.uint32) -> np.uint32:
    return record & np.uint32(0xFF0000)


class EventSlice:
    def __init__(self, shape: tuple[int, ...], from_us: int) -> None:
        """The slice may run from `from_us` in either direction of time. Its last event is the farthest from there."""
        self.from_us = from_us
        self.records = np.zeros(shape, np.uint32)  # Four bytes for each pixel, so that an event touches memory once.

    def add(self, events: Events) -> None:
        _add(events.columns, self.from_us, self.records.view(np.uint8).reshape(*self.records.shape, 4))
