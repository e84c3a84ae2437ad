"""The physical estimate: a keyframe plus the events since, or minus the events until it."""

import numpy as np
from numba import njit

from capture_app.analysis.keyframes.contrast_thresholds import SHADE_BELOW, SHADE_SLOPE, ContrastThresholds
from capture_app.analysis.keyframes.event_counts import EventCountImage
from capture_app.reconstruction.integrator.flow_correction import FlowCorrector
from capture_app.reconstruction.pass_start import PassStart, pad
from drivers.formats.events import Size

# `other` is another keyframe. `trend` is how the estimate is changing in forward time, around 0.5. `activity` rises
# with all events so far, `recent` with the latest.
STEP = ("estimate", "trend", "activity", "recent", "keyframe", "other")

_ENTRIES = 4096
_HEADROOM, _HEADROOM_SLOPE = 2.0, 0.12  # Beyond black and white the estimate goes on, so that it can be brought back.
_TREND_US, _RECENT_US = 50_000, 200_000
_BUSY = np.float32(40)
_SMOOTHING, _MAX_SMOOTHING = np.float32(0.2), np.float32(0.3)  # For each unit of change, and for a frame.
_ZERO, _HALF, _ONE = np.float32(0), np.float32(0.5), np.float32(1)
_SHADE_BELOW, _SHADE_SLOPE = np.float32(SHADE_BELOW), np.float32(SHADE_SLOPE)

_compiled = njit(nogil=True, cache=True, fastmath=True, error_model="numpy")


@_compiled
def _add_events(
    y: int, pixels: np.ndarray, counts: np.ndarray, thresholds: np.ndarray, activity: np.ndarray, moved: np.ndarray
) -> None:
    anchor, imbalance, log_intensity = pixels[0, y], pixels[1, y], pixels[2, y]
    height, width = counts.shape[1:]
    above, below = y - 1 if y else min(1, height - 1), y + 1 if y + 1 < height else max(y - 1, 0)
    off, on = counts[0, y], counts[1, y]
    off_above, on_above, off_below, on_below = counts[0, above], counts[1, above], counts[0, below], counts[1, below]
    off_step, on_step, shadow = thresholds[0], thresholds[1], thresholds[2] * _SHADE_SLOPE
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
        log_i = start + moved[x] * (up - down - imbalance[x] * (up + down))
        moved[x] = abs(log_i - log_intensity[x])
        log_intensity[x] = log_i


@_compiled
def _smooth_anchor(y: int, pixels: np.ndarray, moved: np.ndarray) -> None:
    """Texture passes through a pixel, but its own error stays. So whatever sets it apart while it moves is let go."""
    anchor, above, row, below = pixels[0, y, 1:], pixels[2, y - 1, 1:], pixels[2, y], pixels[2, y + 1, 1:]
    for x in range(len(row) - 2):
        apart = row[x + 1] - np.float32(0.25) * (row[x] + row[x + 2] + above[x] + below[x])
        anchor[x] -= min(_SMOOTHING * moved[x + 1], _MAX_SMOOTHING) * min(max(apart, -_ONE), _ONE)


@_compiled
def _integrate(
    pixels: np.ndarray,
    counts: np.ndarray,
    thresholds: np.ndarray,
    tone: np.ndarray,
    scales: np.ndarray,
    channels: np.ndarray,
) -> None:
    height, width = counts.shape[1:]
    lowest, per_unit, direction, trend_kept, recent_kept = scales[0], scales[1], scales[2], scales[3], scales[4]
    last = np.float32(len(tone) - 1)
    entries, values, moved = np.empty(width, np.uint32), np.empty(width, np.float32), np.empty((2, width), np.float32)
    for y in range(height):
        _add_events(y, pixels, counts, thresholds, channels[2, y], moved[y % 2])
        if y > 1:
            _smooth_anchor(y - 1, pixels, moved[1 - y % 2])
        log_intensity, estimate, trend, recent = pixels[2, y], channels[0, y], channels[1, y], channels[3, y]
        for x in range(width):
            entries[x] = np.uint32(min(max((log_intensity[x] - lowest) * per_unit + _HALF, _ZERO), last))
        for x in range(width):
            values[x] = tone[entries[x]]
        for x in range(width):
            change = values[x] - estimate[x]
            estimate[x] = values[x]
            trend[x] = _HALF + trend_kept * (trend[x] - _HALF) + _HALF * direction * change
            recent[x] = min(recent_kept * recent[x] + abs(change) + np.float32(1e-9), _ONE)  # Denormals are slow.


class EventIntegrator:
    def __init__(self, start: PassStart, other: np.ndarray, multiple: int) -> None:
        anchor = pad(start.anchor, multiple)
        self.count_image = EventCountImage(Size(*anchor.shape[::-1]))
        self.channels = np.zeros((len(STEP), *anchor.shape), np.float32)
        self.channels[4], self.channels[5] = pad(start.picture, multiple), pad(other, multiple)
        self._pixels = np.stack([anchor, pad(start.imbalance, multiple), start.thresholds.linear(anchor)])
        self._tone, self._t_us, self._direction = start.tone, start.t_us, -1 if start.backward else 1
        self._tracker = FlowCorrector(self._pixels[2], start.t_us)
        self.update(start.t_us, start.thresholds)
        self.channels[1], self.channels[3] = 0.5, 0

    def update(self, t_us: int, thresholds: ContrastThresholds) -> np.ndarray:
        """Returns the STEP channels for the events counted so far. They are overwritten by the next call."""
        elapsed, self._t_us = abs(t_us - self._t_us), t_us
        knots, values = thresholds.linear(self._tone.log_intensity), self._tone.values
        grid = np.linspace(knots[0] - _HEADROOM, knots[-1] + _HEADROOM, _ENTRIES)
        table = np.interp(grid, knots, values) + _HEADROOM_SLOPE * (grid - grid.clip(knots[0], knots[-1]))
        kept = np.exp([-elapsed / _TREND_US, -elapsed / _RECENT_US])
        _integrate(
            self._pixels,
            self.count_image.counts,
            np.array(
                [self._direction * thresholds.off, self._direction * thresholds.on, thresholds.shadow], np.float32
            ),
            table.astype(np.float32),
            np.array([grid[0], 1 / (grid[1] - grid[0]), self._direction, *kept], np.float32),
            self.channels,
        )
        self._tracker.correct(self._pixels[2], self._pixels[0], t_us)
        return self.channels
