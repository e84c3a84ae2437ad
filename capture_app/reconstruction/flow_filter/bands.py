"""Shares a picture's rows out among threads."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

from capture_app.reconstruction.flow_filter.lucas_kanade import CELL

_BAND_PIXELS, _MAX_BANDS = 60_000, 4


class Bands:
    def __init__(self, threads: int) -> None:
        """With 0 `threads`, a large picture gets all cores."""
        self._most = min(threads or os.cpu_count() or 1, _MAX_BANDS)
        self._pool = ThreadPoolExecutor(max(self._most - 1, 1), "bands")

    def run(self, shape: tuple[int, ...], work: Callable[[int, int], None]) -> None:
        """Gives `work` each band's first row and its end, in whole cells."""
        height, width = shape
        bands = max(min(self._most, height * width // _BAND_PIXELS), 1)
        first, *rest = pairwise(CELL * (height // CELL * band // bands) for band in range(bands + 1))
        others = [self._pool.submit(work, *rows) for rows in rest]
        work(*first)
        for other in others:
            other.result()
