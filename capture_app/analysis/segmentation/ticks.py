"""Counts events on a coarse grid in space and time, which is all that segmentation looks at."""

from collections.abc import Iterator

import numpy as np
from numba import njit

from drivers.formats.events import Columns, EventPacket, Size
from drivers.formats.order import put_in_order

TICK_US = 2000
TICK = TICK_US / 1e6

_CELLS_ACROSS = 20
_BLOCK_TICKS = 512
_RUN = 4096


@njit(nogil=True, cache=True)
def _count(events: Columns, first_tick: int, shift: int, counts: np.ndarray) -> None:
    ts, all_xs, all_ys, all_ps = events
    rows, columns, bits = np.uint16(counts.shape[2]), np.uint16(counts.shape[3]), np.uint16(shift & 15)
    edges = np.searchsorted(ts, (first_tick + np.arange(len(counts) + 1)) * TICK_US)
    places = np.empty(_RUN, np.uint16)
    for tick in range(len(counts)):
        cells = counts[tick].reshape(-1)
        for start in range(edges[tick], edges[tick + 1], _RUN):
            end = min(start + _RUN, edges[tick + 1])
            xs, ys, ps = all_xs[start:end], all_ys[start:end], all_ps[start:end]
            for index in range(len(xs)):  # Apart from the counting, the CPU does many of these at once.
                places[index] = (ps[index] * rows + (ys[index] >> bits)) * columns + (xs[index] >> bits)
            for index in range(len(xs)):
                cells[places[index]] += 1


class TickCounter:
    def __init__(self, size: Size) -> None:
        self._shift = (-(-max(size) // _CELLS_ACROSS) - 1).bit_length()
        side = 1 << self._shift
        heights, widths = (np.diff([*range(0, length, side), length]) for length in size.shape)
        self.cell_pixels = np.outer(heights, widths)
        self.start_us = self.clock_us = -1
        self._partial = np.zeros((2, len(heights), len(widths)), np.int32)

    def feed(self, packet: EventPacket) -> Iterator[tuple[int, np.ndarray]]:
        """Yields finished ticks in blocks: the first one's start, and counts by tick, polarity and cell.

        It puts the events' times in order, in place.
        """
        events = packet.events
        if self.start_us < 0:
            if not len(events):
                return
            self.start_us = self.clock_us = int(events.t[0])
        end_us = max(put_in_order(events.t, self.clock_us), packet.until_us)
        first, last, self.clock_us = self.clock_us // TICK_US, end_us // TICK_US, end_us
        for tick in range(first, last + 1, _BLOCK_TICKS):
            counts = np.zeros((min(last + 1 - tick, _BLOCK_TICKS), *self._partial.shape), np.int32)
            if tick == first:
                counts[0] = self._partial
            _count(events.columns, tick, self._shift, counts)
            self._partial, finished = counts[-1], counts[: last - tick]
            if len(finished):
                yield tick * TICK_US, finished.reshape(len(finished), 2, -1)
