"""The events between two frames, summed for each pixel."""

import numpy as np
from numba import njit

from drivers.formats.events import Columns, Events


@njit(nogil=True, cache=True)
def _add(events: Columns, from_us: int, counts: np.ndarray, times: np.ndarray) -> None:
    ts, xs, ys, ps = events
    height, width = np.uint64(counts.shape[1]), np.uint64(counts.shape[2])
    cells, sums, one = counts.reshape(-1), times.reshape(-1), np.uint64(1)
    for index in range(len(ts)):
        x, y = np.uint64(xs[index]), np.uint64(ys[index])  # Unsigned, they need no range check.
        cells[(np.uint64(ps[index]) * height + y) * width + x] += 1
        sums[(y >> one) * (width >> one) + (x >> one)] += np.float32(abs(ts[index] - from_us))


class EventSlice:
    def __init__(self, shape: tuple[int, ...], from_us: int) -> None:
        """Both sides must be even. The slice may run from `from_us` in either direction of time."""
        self.from_us = from_us
        self.counts = np.zeros((2, *shape), np.uint16)  # OFF, then ON.
        self.times = np.zeros((shape[0] // 2, shape[1] // 2), np.float32)  # Summed over 2×2 pixels, from `from_us`.

    def add(self, events: Events) -> None:
        _add(events.columns, self.from_us, self.counts, self.times)
