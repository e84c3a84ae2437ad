"""Counts events on a coarse grid in space and time, which is all that segmentation looks at."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numba import njit

from drivers.events.batch import Batch, Columns, Size

TICK_US = 2000
TICK = TICK_US / 1e6

_CELLS_ACROSS = 20
_BLOCK_TICKS = 512


@njit(nogil=True, cache=True)
def _count(
    events: Columns,
    start: int,
    clock_us: int,
    first_tick: int,
    shift: int,
    counts: np.ndarray,
) -> tuple[int, int]:
    """Stops at the first event beyond `counts`. Returns its index and the latest time counted."""
    ts, xs, ys, ps = events
    index, rows, columns = start, counts.shape[2], counts.shape[3]
    while index < len(ts):
        tick = max(ts[index], clock_us) // TICK_US - first_tick
        if tick >= len(counts):
            break
        tick_end_us, cells = (first_tick + tick + 1) * TICK_US, counts[tick].reshape(-1)
        while index < len(ts) and ts[np.uint64(index)] < tick_end_us:
            at = np.uint64(index)  # Unsigned, it needs no check for counting from the end.
            if ts[at] < clock_us:
                ts[at] = clock_us
            clock_us = ts[at]
            cells[np.uint64((ps[at] * rows + (ys[at] >> shift)) * columns + (xs[at] >> shift))] += 1
            index += 1
    return index, clock_us


class Grid(NamedTuple):
    pixels: np.ndarray  # In each cell.
    places: np.ndarray  # Each cell's row and column.


class TickCounter:
    def __init__(self, size: Size) -> None:
        self._shift = (-(-max(size) // _CELLS_ACROSS) - 1).bit_length()
        side = 1 << self._shift
        heights, widths = (np.diff([*range(0, length, side), length]) for length in size.shape)
        self.grid = Grid(np.outer(heights, widths).ravel(), np.argwhere(np.outer(heights, widths)))
        self.start_us = self.clock_us = -1
        self._partial = np.zeros((2, len(heights), len(widths)), np.int32)

    def feed(self, batch: Batch) -> Iterator[tuple[int, np.ndarray]]:
        """Yields finished ticks in blocks: the first one's start, and counts by tick, polarity and cell.

        An event whose time steps back is moved up to its predecessor's, in place: everything downstream needs order.
        """
        events = batch.events
        if self.start_us < 0:
            if not len(events):
                return
            self.start_us = self.clock_us = int(events.t[0])
        end_us, index = max(self.clock_us, batch.until_us, *events.t[-1:].tolist()), 0
        while True:
            first = self.clock_us // TICK_US
            finished = min(end_us // TICK_US - first, _BLOCK_TICKS)
            counts = np.zeros((finished + 1, *self._partial.shape), np.int32)
            counts[0] = self._partial
            index, clock_us = _count(events.columns, index, self.clock_us, first, self._shift, counts)
            end_us = max(end_us, clock_us, *events.t[index : index + 1].tolist())
            self._partial = counts[-1]
            self.clock_us = max(clock_us, min(end_us, (first + finished) * TICK_US))
            if finished:
                yield first * TICK_US, counts[:-1].reshape(finished, 2, -1)
            if first + finished == end_us // TICK_US:
                return
