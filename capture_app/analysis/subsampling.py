"""Every n-th pixel of every n-th row, as a smaller sensor. Unlike binned ones, its pixels still behave as pixels do."""

from dataclasses import replace
from functools import lru_cache
from math import ceil, sqrt
from typing import NamedTuple

import numpy as np
from numba import njit

from capture_app.analysis.keyframes.maker import Keyframe
from drivers.formats.events import Columns, Events, Size
from drivers.formats.roi import MIN_SIDE, Roi

_LEFT_OUT = np.uint16(0xFFFF)
_RUN = 4096  # Events. Their indices stay in the CPU's cache.


def stride_for(size: Size, max_pixels: int) -> int:
    """The least that leaves about `max_pixels` at most, but does not reduce a strip to a line."""
    return max(min(ceil(sqrt(size.pixels / max_pixels)), min(size) // MIN_SIDE), 1)


@njit(nogil=True, cache=True)
def _keep(events: Columns, columns: np.ndarray, rows: np.ndarray, kept: Columns) -> int:
    all_ts, all_xs, all_ys, all_ps = events
    indices, count = np.empty(_RUN + 1, np.uint16), 0
    for start in range(0, len(all_ts), _RUN):
        ts, xs, ys, ps, found = all_ts[start:], all_xs[start:], all_ys[start:], all_ps[start:], np.uint64(0)
        for index in range(min(_RUN, len(ts))):  # A branch here could not be predicted.
            indices[found] = index
            found += np.uint64((columns[xs[index]] | rows[ys[index]]) != _LEFT_OUT)
        new_ts, new_xs, new_ys, new_ps = kept[0][count:], kept[1][count:], kept[2][count:], kept[3][count:]
        for place in range(found):
            at = indices[place]
            new_ts[place], new_xs[place], new_ys[place], new_ps[place] = ts[at], columns[xs[at]], rows[ys[at]], ps[at]
        count += int(found)
    return count


@lru_cache(16)
def _places(start: int, length: int, stride: int) -> np.ndarray:
    places = np.full(1 << 16, _LEFT_OUT)
    places[start : start + length : stride] = range(ceil(length / stride))
    return places


class Sampling(NamedTuple):
    sensor: Size
    region: Roi
    stride: int

    @staticmethod
    def whole(sensor: Size, stride: int = 1) -> "Sampling":
        return Sampling(sensor, Roi(0, 0, *sensor), stride)

    @property
    def size(self) -> Size:
        return Size(*(ceil(side / self.stride) for side in self.region.size))

    def events(self, events: Events) -> Events:
        if self.size == self.sensor:
            return events
        region, kept = self.region, Events.allocate(len(events))
        columns, rows = _places(region.x, region.width, self.stride), _places(region.y, region.height, self.stride)
        # Copied, or a few events would hold on to the room for all.
        return Events(*map(np.copy, kept[: _keep(events.columns, columns, rows, kept.columns)].columns))

    def picture(self, picture: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(self.region.cut(picture)[:: self.stride, :: self.stride])

    def keyframe(self, keyframe: Keyframe) -> Keyframe:
        small: dict = {name: self.picture(one) for name, one in vars(keyframe).items() if isinstance(one, np.ndarray)}
        return replace(keyframe, **small)
