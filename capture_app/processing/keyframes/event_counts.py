"""Per-pixel sums of events. They are all that is kept of an opening or a closing, however many events it has."""

import numpy as np
from numba import njit

from capture_app.processing.segmentation.ticks import TICK_US
from drivers.formats.events import Columns, Events, Size

SILENT = -1
# The ON events whose times are kept. The later ones depend less on where the pixel's reference lay than the first.
TIMED_EVENTS = 1, 2, 4, 7
_SLOTS = np.array([TIMED_EVENTS.index(count) if count in TIMED_EVENTS else -1 for count in range(TIMED_EVENTS[-1] + 1)])
_WATCHED_TICKS = 256


@njit(nogil=True, cache=True)
def _count(events: Columns, weight: int, counts: np.ndarray) -> None:
    _, xs, ys, ps = events
    cells, height, width = counts.reshape(-1), counts.shape[1], counts.shape[2]
    for index in range(len(xs)):
        cells[np.uint64((ps[index] * height + ys[index]) * width + xs[index])] += weight


@njit(nogil=True, cache=True)
def _count_and_time(events: Columns, origin_us: int, counts: np.ndarray, times: np.ndarray, rows: np.ndarray) -> None:
    ts, xs, ys, ps = events
    for index in range(len(xs)):
        y, x, p, elapsed = ys[index], xs[index], ps[index], np.uint32(ts[index] - origin_us)
        count = counts[p, y, x] = counts[p, y, x] + 1
        rows[min(elapsed // np.uint32(TICK_US), np.uint32(len(rows) - 1)), y] += 1
        if p and 0 < count < len(_SLOTS) and _SLOTS[count] >= 0:
            times[np.uint8(_SLOTS[count]), y, x] = elapsed


def counted_events(counts: np.ndarray, t_us: int) -> Events:
    """Gives counted events back, all at one time."""
    cells = np.flatnonzero(counts > 0)
    p, y, x = np.unravel_index(cells, counts.shape)
    once = Events(np.full(len(x), t_us), x.astype(np.uint16), y.astype(np.uint16), p.astype(np.uint8))
    return once[np.repeat(np.arange(len(x)), counts.ravel()[cells])]


class EventCountImage:
    """`counts` holds the OFF events, then the ON events."""

    def __init__(self, size: Size) -> None:
        self.counts = np.zeros((2, *size.shape), np.int32)

    def add(self, events: Events, weight: int = 1) -> None:
        _count(events.columns, weight, self.counts)

    def as_events(self, t_us: int) -> Events:
        return counted_events(self.counts, t_us)


class FirstEventMap:
    """Also holds the times of each pixel's TIMED_EVENTS, in µs from `origin_us`, or SILENT."""

    def __init__(self, size: Size, origin_us: int) -> None:
        self.origin_us = origin_us
        self.rows = np.zeros((_WATCHED_TICKS, size.height), np.int32)  # By tick and row. The last takes the rest.
        self.counts = np.zeros((2, *size.shape), np.int16)  # Every event touches these, so they must fit the cache.
        self.times = np.full((len(TIMED_EVENTS), *size.shape), SILENT, np.int32)
        self.first, self.later = self.times[0], self.times[2]

    def add(self, events: Events) -> None:
        _count_and_time(events.columns, self.origin_us, self.counts, self.times, self.rows)
