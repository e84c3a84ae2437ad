"""A live picture between two steps, without the network: the last scene moved along its flow, and the events since."""

from collections.abc import Iterable
from typing import NamedTuple

import cv2
import numpy as np

from capture_app.analysis.keyframes.contrast_thresholds import ContrastThresholds
from capture_app.reconstruction.flow_filter.inputs import HALF, HOT, ONE, ZERO
from capture_app.reconstruction.flow_filter.lucas_kanade import CELL
from capture_app.reconstruction.flow_filter.smoothing import smooth_across, smooth_down
from capture_app.reconstruction.flow_filter.warp import BLOCK, by_block, compiled, warp
from drivers.formats.events import Columns, Events

# By least squares on simulated shots. An event's weights add up to more than 1, since pixels lag behind the scene.
_UNMOVED = np.float32(0.72)  # The share of the flow's change that the events take the place of.
_IN_PLACE, _MOVED_ON, _JUST_FIRED = np.float32(0.57), np.float32(0.25), np.float32(0.52)
_JUST_US = np.float32(12_000)
_SOME_CHANGE, _MAX_GAIN = np.float32(0.008), 1.2
_LONGEST_US = 100_000  # The flow says little of any later time.


class Estimate(NamedTuple):
    """The filter after a step. Nothing in it changes, so any thread may draw from it."""

    t_us: int
    scene: np.ndarray  # Log intensity, padded.
    velocity: np.ndarray  # The flow for each µs, by cell.
    gain: np.ndarray  # How far the events are believed where they disagree with the flow, by cell.

    def scene_at(self, t_us: int, events: Iterable[Events], thresholds: ContrastThresholds) -> np.ndarray:
        """`events` are all those between the two times."""
        if not (parts := [part.columns for part in events]):
            return self.scene
        counts, scene = np.zeros(np.add(self.scene.shape, 2), np.uint8), np.zeros_like(self.scene)
        for part in parts:
            _count(part, counts)
        for part in parts:
            _add(part, counts, np.array([-thresholds.off, thresholds.on], np.float32), self.velocity, t_us, scene)
        flow = self.velocity * np.float32(min(t_us - self.t_us, _LONGEST_US))
        _move(self.scene, by_block(flow, scene.shape), self.gain, scene)
        return scene


@compiled
def add_gain_sums(missed: np.ndarray, prediction: np.ndarray, scene: np.ndarray, sums: np.ndarray) -> None:
    """By cell, to regress what a step added to its prediction on the change that this `missed`, at half the size."""
    sums[:] = 0
    for y in range(0, len(scene), 4):
        for x in range(0, scene.shape[1], 2):
            added = scene[y, x] - prediction[y, x] + scene[y + 1, x + 1] - prediction[y + 1, x + 1]
            change = missed[y // 2, x // 2] * _UNMOVED
            sums[0, y // CELL, x // CELL] += HALF * added * change
            sums[1, y // CELL, x // CELL] += change * change


def gain_from(sums: np.ndarray) -> np.ndarray:
    """What the network made of the events in the last step. A sensor that loses many gets a low gain."""
    shared, own = (cv2.blur(plane, (3, 3)) + _SOME_CHANGE for plane in sums)
    return (shared / own).clip(0, _MAX_GAIN)


@compiled
def _count(events: Columns, counts: np.ndarray) -> None:
    """`counts` has a margin of one pixel."""
    _, xs, ys, _ = events
    cells, width = counts.reshape(-1), np.uint64(counts.shape[1])
    for index in range(len(xs)):
        at = (ys[index] + np.uint64(1)) * width + xs[index] + np.uint64(1)  # Unsigned, it needs no range check.
        cells[at] += cells[at] < 255


@compiled
def _add(
    events: Columns, counts: np.ndarray, steps: np.ndarray, velocity: np.ndarray, t_us: int, change: np.ndarray
) -> None:
    """Each event counts at its pixel, and where the flow has taken its edge since."""
    ts, xs, ys, ps = events
    cells, line, one = counts.reshape(-1), np.uint64(counts.shape[1]), np.uint64(1)
    last_y, last_x = np.float32(len(change) - 1), np.float32(change.shape[1] - 1)
    for index in range(len(xs)):
        x, y, busiest = xs[index], ys[index], np.uint8(0)
        above, at = y * line + x, (y + one) * line + x + one
        for row in above, above + line + line:
            busiest = max(busiest, cells[row], cells[row + one], cells[row + one + one])
        # Motion fires neighbours too. So noise counts for nothing, and a hot pixel for little.
        busiest, share = max(busiest, cells[at - one], cells[at + one]), ONE / np.float32(cells[at])
        step, age = steps[ps[index]] * min(HOT * np.float32(busiest) * share, ONE), np.float32(t_us - ts[index])
        change[y, x] += step * (_IN_PLACE + _JUST_FIRED * max(ONE - age / _JUST_US, ZERO))
        cell_y, cell_x, age = np.uint16(y // CELL), np.uint16(x // CELL), min(age, np.float32(_LONGEST_US))
        to_x = min(max(np.float32(x) - age * velocity[0, cell_y, cell_x], ZERO), last_x)
        to_y = min(max(np.float32(y) - age * velocity[1, cell_y, cell_x], ZERO), last_y)
        change[np.uint32(to_y + HALF), np.uint32(to_x + HALF)] += step * _MOVED_ON


@compiled
def _move(scene: np.ndarray, flow: np.ndarray, gain: np.ndarray, result: np.ndarray) -> None:
    """`result` comes with the events' change. They are coarse, so half of what they add is smoothed."""
    height, width = scene.shape
    moved, missed = np.empty((BLOCK, width), np.float32), np.empty(width + 2, np.float32)
    rows, share = np.empty((3, width), np.float32), np.empty(width, np.float32)
    for y in range(height + 1):
        if y < height:
            if y % BLOCK == 0:
                warp(scene, flow, moved, y, y + BLOCK)
            if y % CELL == 0:
                for x in range(width):
                    share[x] = HALF * gain[y // CELL, x // CELL]
            before, after, change = scene[y], moved[y % BLOCK], result[y]
            for x in range(width):
                missed[x + 1] = share[x] * (_UNMOVED * (before[x] - after[x]) + change[x])
                change[x] = after[x] + missed[x + 1]
            smooth_across(missed, rows[y % 3])
        if y:
            out = result[y - 1]
            smooth_down(rows, y - 1, height, missed)
            for x in range(width):
                out[x] += missed[x]
