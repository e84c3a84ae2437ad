"""The physical estimate: a keyframe plus the events since, or minus the events until it."""

import numpy as np
from numba import njit

from capture_app.keyframes.response import SHADE_BELOW, SHADE_SLOPE, Response
from capture_app.keyframes.tally import Tally
from capture_app.reconstruction.planes import STEP, Start, pad
from capture_app.reconstruction.tracking import Tracker
from drivers.events.batch import Size

_ENTRIES = 4096
_HEADROOM, _HEADROOM_SLOPE = 2.0, 0.12  # Beyond black and white the estimate goes on, so that it can be brought back.
_TREND_US, _RECENT_US = 50_000, 200_000
_BUSY = np.float32(40)
_SMOOTHING, _MOST_SMOOTHING = np.float32(0.2), np.float32(0.3)  # For each level that a pixel moves, and for a frame.
_ZERO, _HALF, _ONE = np.float32(0), np.float32(0.5), np.float32(1)
_SHADE_BELOW, _SHADE_SLOPE = np.float32(SHADE_BELOW), np.float32(SHADE_SLOPE)

_compiled = njit(nogil=True, cache=True, fastmath=True, error_model="numpy")


@_compiled
def _add_events(
    y: int, pixels: np.ndarray, counts: np.ndarray, response: np.ndarray, activity: np.ndarray, moved: np.ndarray
) -> None:
    anchor, imbalance, levels = pixels[0, y], pixels[1, y], pixels[2, y]
    height, width = counts.shape[1:]
    above, below = y - 1 if y else min(1, height - 1), y + 1 if y + 1 < height else max(y - 1, 0)
    off, on = counts[0, y], counts[1, y]
    off_above, on_above, off_below, on_below = counts[0, above], counts[1, above], counts[0, below], counts[1, below]
    off_step, on_step, shadow = response[0], response[1], response[2] * _SHADE_SLOPE
    totals = np.zeros(width + 2, np.int32)
    for x in range(width):
        totals[x + 1] = off[x] + on[x]
    for x in range(width):
        # Motion moves neighbours too. A pixel far busier than all of them is hot, or noisy.
        around = max(max(totals[x], totals[x + 2]), max(off_above[x] + on_above[x], off_below[x] + on_below[x]))
        moved[x] = np.float32(totals[x + 1] <= 3 * around)
    for x in range(width):
        total = moved[x] * np.float32(totals[x + 1])
        activity[x] = np.sqrt(total / (total + _BUSY))
    for x in range(width):
        up, down = np.float32(on[x]) * on_step, np.float32(off[x]) * off_step
        start = anchor[x] - shadow * max(_SHADE_BELOW - anchor[x], _ZERO)
        level = start + moved[x] * (up - down - imbalance[x] * (up + down))
        moved[x] = abs(level - levels[x])
        levels[x] = level


@_compiled
def _smooth_anchor(y: int, pixels: np.ndarray, moved: np.ndarray) -> None:
    """Texture passes through a pixel, but its own error stays. So whatever sets it apart while it moves is let go."""
    anchor, above, row, below = pixels[0, y, 1:], pixels[2, y - 1, 1:], pixels[2, y], pixels[2, y + 1, 1:]
    for x in range(len(row) - 2):
        apart = row[x + 1] - np.float32(0.25) * (row[x] + row[x + 2] + above[x] + below[x])
        anchor[x] -= min(_SMOOTHING * moved[x + 1], _MOST_SMOOTHING) * min(max(apart, -_ONE), _ONE)


@_compiled
def _integrate(
    pixels: np.ndarray,
    counts: np.ndarray,
    response: np.ndarray,
    tone: np.ndarray,
    scales: np.ndarray,
    planes: np.ndarray,
) -> None:
    height, width = counts.shape[1:]
    lowest, per_level, direction, trend_kept, recent_kept = scales[0], scales[1], scales[2], scales[3], scales[4]
    last = np.float32(len(tone) - 1)
    entries, values, moved = np.empty(width, np.uint32), np.empty(width, np.float32), np.empty((2, width), np.float32)
    for y in range(height):
        _add_events(y, pixels, counts, response, planes[2, y], moved[y % 2])
        if y > 1:
            _smooth_anchor(y - 1, pixels, moved[1 - y % 2])
        levels, estimate, trend, recent = pixels[2, y], planes[0, y], planes[1, y], planes[3, y]
        for x in range(width):
            entries[x] = np.uint32(min(max((levels[x] - lowest) * per_level + _HALF, _ZERO), last))
        for x in range(width):
            values[x] = tone[entries[x]]
        for x in range(width):
            change = values[x] - estimate[x]
            estimate[x] = values[x]
            trend[x] = _HALF + trend_kept * (trend[x] - _HALF) + _HALF * direction * change
            recent[x] = min(recent_kept * recent[x] + abs(change) + np.float32(1e-9), _ONE)  # Denormals are slow.


class Estimate:
    def __init__(self, start: Start, other: np.ndarray, multiple: int) -> None:
        anchor = pad(start.anchor, multiple)
        self.tally = Tally(Size(*anchor.shape[::-1]))
        self.planes = np.zeros((len(STEP), *anchor.shape), np.float32)
        self.planes[4], self.planes[5] = pad(start.picture, multiple), pad(other, multiple)
        self._pixels = np.stack([anchor, pad(start.imbalance, multiple), start.response.linear(anchor)])
        self._tone, self._t_us, self._direction = start.tone, start.t_us, -1 if start.backward else 1
        self._tracker = Tracker(self._pixels[2], start.t_us)
        self.update(start.t_us, start.response)
        self.planes[1], self.planes[3] = 0.5, 0

    def update(self, t_us: int, response: Response) -> np.ndarray:
        """Returns the STEP planes for the events tallied so far. They are overwritten by the next call."""
        elapsed, self._t_us = abs(t_us - self._t_us), t_us
        knots, values = response.linear(self._tone.levels), self._tone.values
        grid = np.linspace(knots[0] - _HEADROOM, knots[-1] + _HEADROOM, _ENTRIES)
        table = np.interp(grid, knots, values) + _HEADROOM_SLOPE * (grid - grid.clip(knots[0], knots[-1]))
        kept = np.exp([-elapsed / _TREND_US, -elapsed / _RECENT_US])
        _integrate(
            self._pixels,
            self.tally.counts,
            np.array([self._direction * response.off, self._direction * response.on, response.shadow], np.float32),
            table.astype(np.float32),
            np.array([grid[0], 1 / (grid[1] - grid[0]), self._direction, *kept], np.float32),
            self.planes,
        )
        self._tracker.correct(self._pixels[2], self._pixels[0], t_us)
        return self.planes
