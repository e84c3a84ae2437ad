"""Per-pixel sums of events. They are all that is kept of an opening or a closing, however many events it has."""

import numpy as np
from numba import njit

from capture_app.analysis.segmentation.ticks import TICK_US
from drivers.formats.events import Columns, Events, Size

SILENT = -1
# The ON events whose times are kept. The later ones depend less on where the pixel's reference lay than the first.
TIMED_EVENTS = 1, 2, 4, 7
_SLOTS = np.full(
    TIMED_EVENTS[-1] + 2, len(TIMED_EVENTS), np.uint8
)  # By an event's rank: its place among those, if any.
_SLOTS[list(TIMED_EVENTS)] = range(len(TIMED_EVENTS))
_WATCHED_TICKS = 256


@njit(nogil=True, cache=True)
def _count(events: Columns, weight: int, counts: np.ndarray) -> None:
    _, xs, ys, ps = events
    cells, height, width = counts.reshape(-1), counts.shape[1], counts.shape[2]
    for index in range(len(xs)):
        cells[np.uint64((ps[index] * height + ys[index]) * width + xs[index])] += weight


@njit(nogil=True, cache=True)
def _count_and_time(events: Columns, origin_us: int, counts: np.ndarray, times: np.ndarray, rows: np.ndarray) -> None:
    """In one loop, each write of a time would wait for a count to come from memory, and hold up all later events."""
    ts, xs, ys, ps = events
    cells, planes, width, pixels = counts.reshape(-1), times.reshape(-1), np.uint64(counts.shape[2]), counts[0].size
    ranks, timed, found = np.empty(len(ts), np.int16), np.empty(len(ts) + 1, np.uint32), np.uint64(0)
    for index in range(len(ts)):
        cell = np.uint64(ps[index] * pixels) + ys[index] * width + xs[index]
        ranks[index] = cells[cell] = cells[cell] + np.int16(1)
    for index in range(len(ts)):
        rows[min(np.uint32(ts[index] - origin_us) // np.uint32(TICK_US), np.uint32(len(rows) - 1)), ys[index]] += 1
    for index in range(len(ts)):
        ranks[index] = slot = _SLOTS[min(np.uint16(ranks[index]), np.uint16(len(_SLOTS) - 1))]
        timed[found] = index
        found += np.uint64(ps[index] & (slot < len(times)))
    for index in timed[:found]:
        planes[np.uint64(ranks[index] * pixels) + ys[index] * width + xs[index]] = ts[index] - origin_us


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
        self.first = self.times[0]

    @property
    def later(self) -> np.ndarray:
        return self.times[2]

    def add(self, events: Events) -> None:
        _count_and_time(events.columns, self.origin_us, self.counts, self.times, self.rows)
