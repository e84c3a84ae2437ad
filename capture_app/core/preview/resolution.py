"""Which pixels the preview computes: those that are shown, or fewer if the CPU is short."""

import os
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from capture_app.analysis.subsampling import Sampling, stride_for
from drivers.formats.events import Size
from drivers.formats.roi import MIN_SIDE, Roi

_FIRST_PIXELS_PER_CORE = 125_000  # Until a cycle has been timed.
_FEWEST_PIXELS = 60_000
_ENLARGEMENT = 0.25  # A picture may be shown a little larger than it is computed.
_ZOOMED, _MARGIN = 0.4, 0.1  # A share of the sensor's area, and of a region's sides.
_STEPPING_SHARE, _KEYFRAME_SECONDS = 0.7, 0.3  # More than these, and there are too many pixels.
_LONGEST_STEP, _QUICK_KEYFRAME, _ENOUGH_STEPS = 0.055, 0.18, 15
_RESERVE = 0.9  # More pixels are taken on only if they would use no more than this share of the time.


class Viewport(NamedTuple):
    """What a pane shows."""

    region: Roi
    scale: float  # Sensor pixels for each of the screen's.

    @property
    def stride(self) -> int:
        return max(int(self.scale + _ENLARGEMENT), 1)


class Resolution:
    """The window sets `viewports`. Without any, every pixel is computed, however long that takes."""

    def __init__(self) -> None:
        self.viewports: Sequence[Viewport] | None = None
        self.limited = False  # Whether the CPU, and not the screen, set the latest samplings.
        self._max_pixels = float(_FIRST_PIXELS_PER_CORE * (os.cpu_count() or 1))
        self._detail: Roi | None = None

    def samplings(self, sensor: Size, full_size: bool = False) -> tuple[Sampling, ...]:
        """The whole picture's, and then that of a zoomed region, if there is one."""
        self.limited = False
        if full_size or (viewports := self.viewports) is None:
            return (Sampling.whole(sensor),)
        coarsest = stride_for(sensor, _FEWEST_PIXELS)
        zoomed = [one for one in viewports if one.region.size.pixels < _ZOOMED * sensor.pixels and coarsest > 1]
        closest = min(zoomed, key=lambda one: one.region.size.pixels, default=None)
        others = [one.stride for one in viewports if not (closest and one.region == closest.region)]
        found = [Sampling.whole(sensor, min([coarsest, *others]))]
        if closest and closest.stride < found[0].stride:
            found.append(Sampling(sensor, self._around(closest.region, sensor), closest.stride))
        while sum(one.size.pixels for one in found) > self._max_pixels:
            if (largest := max(found, key=lambda one: one.size.pixels)).stride >= stride_for(
                largest.region.size, _FEWEST_PIXELS
            ):
                break
            found[found.index(largest)], self.limited = largest._replace(stride=largest.stride + 1), True
        return tuple(found)

    def timed(self, pixels: int, seconds: float, steps: Sequence[float], keyframe: float) -> None:
        """In a cycle of so many `seconds`, each of the `steps` and the `keyframe` took this long.

        A still scene is cheap until the camera moves. So it takes on more pixels only if the longest steps, which are
        those over the whole picture, would be quick enough.
        """
        load = max(sum(steps) / seconds / _STEPPING_SHARE, keyframe / _KEYFRAME_SECONDS)
        if load > 1:
            self._max_pixels = pixels / load
        elif len(steps) >= _ENOUGH_STEPS:
            load = max(load, float(np.quantile(steps, 0.95)) / _LONGEST_STEP, keyframe / _QUICK_KEYFRAME)
            self._max_pixels = max(pixels, _RESERVE * pixels / load)

    def _around(self, region: Roi, sensor: Size) -> Roi:
        """It stays as it is for a small move, since a new one has to wait for a keyframe."""
        if not (self._detail and self._detail.contains(region) and self._detail.size.pixels < 3 * region.size.pixels):
            sides = [
                min(max(round(side * (1 + 2 * _MARGIN)), 2 * MIN_SIDE), most)
                for side, most in zip(region.size, sensor, strict=True)
            ]
            corner = (
                min(max(start - (side - own) // 2, 0), most - side)
                for start, own, side, most in zip((region.x, region.y), region.size, sides, sensor, strict=True)
            )
            self._detail = Roi(*corner, *sides)
        return self._detail
