"""A full picture between two steps, without the network: both moved along the flow, or the events where that fails."""

import numpy as np

from capture_app.analysis.keyframes.contrast_thresholds import ContrastThresholds
from capture_app.reconstruction.flow_filter.smoothing import smooth_across, smooth_down
from capture_app.reconstruction.flow_filter.warp import BLOCK, by_block, compiled, warp
from capture_app.reconstruction.hold import Hold
from drivers.formats.events import Columns

# By least squares on simulated shots. Events come a little after the change that they tell of.
_LATENCY_US, _EVENT_GAIN = 3000, 1.3
_TOLERANCE, _BY_FLOW, _MOST = 1.8, np.float32(1.8), np.float32(0.85)  # The first is in thresholds.


class Interval:
    def __init__(
        self,
        times: tuple[int, int],
        scenes: tuple[np.ndarray, np.ndarray],
        velocity: np.ndarray,
        hold: Hold,
        thresholds: ContrastThresholds,
    ) -> None:
        """The `scenes` are in log intensity, and padded. `velocity` is the flow for each µs, by cell."""
        self._times, self._scenes, self._velocity = times, scenes, by_block(velocity, scenes[0].shape)
        self._events = list(hold.events(*(t_us + _LATENCY_US for t_us in times)))
        self._steps = np.array([-thresholds.off, thresholds.on], np.float32) * np.float32(_EVENT_GAIN)
        self._tolerance = np.float32(_TOLERANCE * (thresholds.off + thresholds.on) / 2)

    def scene_at(self, t_us: int) -> np.ndarray:
        (start_us, end_us), scene = self._times, np.zeros_like(self._scenes[0])
        share = np.float32((t_us - start_us) / (end_us - start_us))
        for events in self._events:
            for part, weight in zip(events.split(t_us + _LATENCY_US), (1 - share, -share), strict=True):
                _add(part.columns, weight * self._steps, scene)
        flows = self._velocity * np.float32(t_us - start_us), self._velocity * np.float32(t_us - end_us)
        _blend(self._scenes, flows, share, self._tolerance, scene)
        return scene


@compiled
def _add(events: Columns, steps: np.ndarray, change: np.ndarray) -> None:
    _, xs, ys, ps = events
    for index in range(len(xs)):
        change[ys[index], xs[index]] += steps[ps[index]]


@compiled
def _blend(
    scenes: tuple[np.ndarray, np.ndarray],
    flows: tuple[np.ndarray, np.ndarray],
    share: np.float32,
    tolerance: np.float32,
    result: np.ndarray,
) -> None:
    """`result` comes with how far the events depart from a steady change.

    The flow has failed where the two moved scenes differ from each other, or from the events, by the `tolerance`.
    """
    height, width = result.shape
    moved, by_flow = np.empty((2, BLOCK, width), np.float32), np.empty((2, width), np.float32)
    misfit, rows = np.empty(width + 2, np.float32), np.empty((3, width), np.float32)
    for y in range(height + 1):
        if y < height:
            if y % BLOCK == 0:
                for end in range(2):
                    warp(scenes[end], flows[end], moved[end], y, y + BLOCK)
            first, last, early, late = scenes[0][y], scenes[1][y], moved[0, y % BLOCK], moved[1, y % BLOCK]
            mean, to_events = by_flow[y % 2], result[y]
            for x in range(width):
                mean[x] = early[x] + share * (late[x] - early[x])
            for x in range(width):
                to_events[x] += first[x] + share * (last[x] - first[x]) - mean[x]
            for x in range(width):
                misfit[x + 1] = _BY_FLOW * (late[x] - early[x]) * (late[x] - early[x]) + to_events[x] * to_events[x]
            smooth_across(misfit, rows[y % 3])
        if y:
            mean, out = by_flow[(y - 1) % 2], result[y - 1]
            smooth_down(rows, y - 1, height, misfit)
            for x in range(width):
                out[x] = mean[x] + _MOST * out[x] * misfit[x] / (misfit[x] + tolerance * tolerance)
