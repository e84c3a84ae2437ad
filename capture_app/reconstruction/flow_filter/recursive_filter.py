"""A recursive filter of the scene, whose gains and optical flow come from a network.

For each frame, `predict` gives the network's inputs and `update` takes its outputs. Both may be repeated, with the
flow refined, until `commit` moves on.
"""

from collections.abc import Callable, Sequence
from copy import copy
from itertools import pairwise

import cv2
import numpy as np

from capture_app.analysis.keyframes.contrast_thresholds import ContrastThresholds
from capture_app.reconstruction.flow_filter import event_slice, lucas_kanade
from capture_app.reconstruction.flow_filter.active_regions import Box, reduced
from capture_app.reconstruction.flow_filter.bands import Bands
from capture_app.reconstruction.flow_filter.event_slice import EventSlice
from capture_app.reconstruction.flow_filter.extrapolation import add_gain_sums
from capture_app.reconstruction.flow_filter.inputs import CHANNELS, CONTEXT, Scales, measure, move_counts
from capture_app.reconstruction.flow_filter.lucas_kanade import CELL
from capture_app.reconstruction.flow_filter.memory import UNKNOWN_ERROR, move_memory
from capture_app.reconstruction.flow_filter.update import fuse
from capture_app.reconstruction.flow_filter.warp import by_block, warp
from capture_app.reconstruction.frame import to_grey
from capture_app.reconstruction.pass_start import PassStart, pad

_USUAL_INTERVAL_US, _KNOWN_INTERVALS_US = 33_000, (6000, 200_000)
_FIRST_PASSES = 2  # The first frame's flow is not known at all.
_USUAL_THRESHOLD, _KEYFRAME_ERROR, _WHITE = 0.3, 0.35, 0.97
_MAX_FLOW = 48.0
_RESIDUAL_US = np.array([300_000, 1_500_000])
_STRIP_PIXELS = 50_000  # They fit the cache.
_FLOW, _ACTIVITY, _NO_ACTIVITY = CONTEXT.index("flow_x"), CHANNELS.index("activity"), 109  # The last is a code.


class RecursiveFilter:
    def __init__(self, start: PassStart, other: np.ndarray, multiple: int, threads: int = 1) -> None:
        """`other` is the picture of another keyframe."""
        self.start, self.white, self._bands = start, float(start.tone.inverse(_WHITE)), Bands(threads)
        self.t_us, self._moving_on = start.t_us, False  # Set the time before each frame.
        other = cv2.LUT(to_grey(other), start.tone.inverse(np.linspace(0, 1, 256)))
        self.fixed = pad(np.stack([start.anchor, start.imbalance, start.log_intensity, other]), multiple)
        height, width = shape = self.fixed.shape[1:]
        self.events, self._totals = EventSlice(shape, start.t_us), np.zeros((2, *shape), np.float32)
        self.state = np.zeros((2, *shape), np.float32)  # The scene, and the reference's offset.
        self._memory = np.zeros((4, height // 2, width // 2), np.float32)
        self.state[0], self._memory[:2] = self.fixed[2], _KEYFRAME_ERROR if start.keyed else UNKNOWN_ERROR
        self.next_velocity = np.zeros((2, height // CELL, width // CELL), np.float32)  # As flow for each µs.
        self._make_room()
        self.channels[_ACTIVITY], self._velocities[:] = _NO_ACTIVITY, 0

    def part(self, box: Box) -> "RecursiveFilter":
        """A copy of one box, to make a frame of and to hand to `commit`."""
        part = copy(self)
        part.fixed, part._totals, part.state = (
            planes[:, *box].copy() for planes in (self.fixed, self._totals, self.state)
        )
        part._memory, part.next_velocity = (
            self._memory[:, *reduced(box, 2)].copy(),
            self.next_velocity[:, *reduced(box, CELL)],
        )
        part.events = copy(self.events)
        part.events.records = self.events.records[box].copy()
        part._make_room()
        return part

    def _make_room(self) -> None:
        half, cells = self._memory.shape[1:], self.next_velocity.shape[1:]
        self.new_state, self._new_memory, self.moved = map(np.empty_like, (self.state, self._memory, self._memory))
        self.errors = self._memory[:2]  # The latest that the network has forecast.
        self.work = np.empty((3, *self.state.shape[1:]), np.float32)  # The prediction, innovation and events' change.
        self.channels, self._pair = np.empty((len(CHANNELS), *half), np.uint8), np.empty((2, *half), np.float32)
        self._products = np.empty((len(lucas_kanade.PRODUCTS), *cells), np.float32)
        self.context = np.empty((len(CONTEXT), *cells), np.float32)
        self._velocities = np.empty((2, 2, *cells), np.float32)  # For this frame, and for the next.

    @property
    def interval_us(self) -> int:
        """From the last frame that was committed to this one."""
        return max(abs(self.t_us - self.events.from_us), 1)

    @property
    def velocity(self) -> np.ndarray:
        """The latest frame's flow, for each µs."""
        return self._velocities[0]

    @property
    def passes(self) -> int:
        """How often the network should go over the next frame."""
        return 1 if self._moving_on else _FIRST_PASSES

    def predict(self, thresholds: ContrastThresholds, repeated: bool) -> tuple[np.ndarray, np.ndarray]:
        """Returns the CHANNELS and the CONTEXT for the events so far. They are overwritten by the next call."""
        start, (height, width) = self.start, self.work.shape[1:]
        threshold, interval = (thresholds.off + thresholds.on) / 2, self.interval_us
        per_time_unit = 1 / min(max(interval / event_slice.TIME_UNIT_US, 1), event_slice.LAST_TIME + 1)
        values = *thresholds, threshold, -1 if start.backward else 1, start.opened, self.white, per_time_unit
        self.scales = Scales(*np.array(values, np.float32))
        velocity, flow = self.velocity if repeated else self.next_velocity, self.context[_FLOW : _FLOW + 2]
        np.minimum(np.maximum(velocity * np.float32(interval), -_MAX_FLOW), _MAX_FLOW, out=flow)
        known_interval = min(max(interval, _KNOWN_INTERVALS_US[0]), _KNOWN_INTERVALS_US[1])
        sizes = np.log([known_interval / _USUAL_INTERVAL_US, threshold / _USUAL_THRESHOLD])
        flags = start.backward, start.hindsight, repeated, not start.keyed, start.filtered
        self.context[_FLOW + 2 :] = np.array([*sizes, *flags])[:, None, None]
        blocks = by_block(flow, (height, width))
        known = self.fixed, self._totals, self.events.records, self.state, self.moved, self.scales

        def compare(top: int, bottom: int) -> None:
            for rows in pairwise([*range(top, bottom, CELL * max(_STRIP_PIXELS // width // CELL, 1)), bottom]):
                warp(self.state[0], blocks, self.work[0, rows[0] :], *rows)
                move_memory(self._memory, blocks, self.moved, *rows)
                measure(*known, (self.work, self.channels, self._pair), *rows)

        self._in_bands(compare)
        self._in_bands(lambda *rows: lucas_kanade.add_products(self.state[0], self.work, self._products, *rows))
        lucas_kanade.solve(self._products, self._pair, self.context)
        return self.channels, self.context

    def update(self, maps: np.ndarray, flows: np.ndarray) -> None:
        """Takes the maps' codes, and the flow of this frame and of the next."""
        self._velocities = flows.reshape(self._velocities.shape) / np.float32(self.interval_us)
        self.errors, kept = self._new_memory[:2], np.exp(-self.interval_us / _RESIDUAL_US).astype(np.float32)
        known = self.fixed, self.events.records, self.state, self.moved, self.work, self.scales, kept
        self._in_bands(lambda *rows: fuse(maps, *known, (self.new_state, self._new_memory), *rows))

    def gain_sums(self) -> np.ndarray:
        """Of the update that has not been committed yet."""
        add_gain_sums(self._pair[1], self.work[0], self.new_state[0], sums := np.empty_like(self.velocity))
        return sums

    def picture(self) -> np.ndarray:
        """In 8 bits, of the update that has not been committed yet."""
        return self.start.tone.grey(self.new_state[0])

    def uncertainty(self) -> np.ndarray:
        """The mixer's UNCERTAINTY channels, in 8 bits at half the size."""
        return np.array([to_grey(self.errors[0]), self.channels[_ACTIVITY]])

    def commit(self, parts: Sequence[tuple[Box, "RecursiveFilter"]] | None = None) -> None:
        """If only `parts` were updated, the rest stands still."""
        if parts is None:
            self.state, self.new_state = self.new_state, self.state
            self._memory, self._new_memory = self._new_memory, self._memory
        else:
            self._velocities = np.zeros_like(self._velocities)
        for box, part in parts or ():
            self.state[:, *box], self._memory[:, *reduced(box, 2)] = part.new_state, part._new_memory
            self._velocities[:, :, *reduced(box, CELL)] = part._velocities
        self.next_velocity = self._velocities[1]
        self._in_bands(lambda *rows: move_counts(self.events.records, self._totals, *rows))
        self.events.from_us, self._moving_on = self.t_us, True

    def _in_bands(self, work: Callable[[int, int], None]) -> None:
        self._bands.run(self.work.shape[1:], work)
