"""Every n-th pixel of every n-th row, as a smaller sensor. Unlike binned ones, its pixels still behave as pixels do."""

from dataclasses import replace
from math import ceil, sqrt

import numpy as np
from numba import njit

from capture_app.analysis.keyframes.maker import Keyframe
from drivers.formats.events import Columns, Events, Size

_MIN_SIDE = 32


def stride_for(size: Size, max_pixels: int) -> int:
    """The least that leaves about `max_pixels` at most, but does not reduce a strip to a line."""
    return max(min(ceil(sqrt(size.pixels / max_pixels)), min(size) // _MIN_SIDE), 1)


@njit(nogil=True, cache=True)
def _kept(events: Columns, on_grid: np.ndarray) -> np.ndarray:
    _, xs, ys, _ = events
    kept, count = np.empty(len(xs) + 1, np.int64), np.uint64(0)
    for index in range(len(xs)):
        kept[count] = index
        count += np.uint64(on_grid[xs[index]] & on_grid[ys[index]])
    return kept[:count]


class Subsampler:
    def __init__(self, stride: int) -> None:
        self._stride = stride
        self._on_grid = (np.arange(1 << 16) % stride == 0).astype(np.uint8)
        self.events(Events.allocate())  # So that no compiler runs in mid-capture.

    def events(self, events: Events) -> Events:
        if self._stride == 1:
            return events
        kept, stride = events[_kept(events.columns, self._on_grid)], np.uint16(self._stride)
        return Events(kept.t, kept.x // stride, kept.y // stride, kept.p)

    def keyframe(self, keyframe: Keyframe) -> Keyframe:
        grid = np.s_[:: self._stride, :: self._stride]
        pictures = {name: value for name, value in vars(keyframe).items() if isinstance(value, np.ndarray)}
        small: dict = {name: np.ascontiguousarray(picture[grid]) for name, picture in pictures.items()}
        return replace(keyframe, **small)
