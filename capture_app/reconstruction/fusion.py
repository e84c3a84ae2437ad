"""A recursive filter of the scene, whose gains and optical flow come from a network.

For each frame, `predict` gives the network's inputs and `update` takes its outputs. Both may be repeated, with the
flow refined, until `commit` moves on.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import cv2
import numpy as np

from capture_app.processing.keyframes.contrast_thresholds import ContrastThresholds
from capture_app.reconstruction import fusion_inputs as inputs
from capture_app.reconstruction.channels import FUSED, PassStart, pad
from capture_app.reconstruction.event_slice import EventSlice
from capture_app.reconstruction.frame import to_grey
from capture_app.reconstruction.fusion_update import Maps, fuse
from capture_app.reconstruction.warp import BLOCK, warp
from drivers.formats.events import Events

_MIN_INTERVAL_US = 28_000  # Each step blurs a little. So a frame that comes sooner is made, but nothing rests on it.
_USUAL_INTERVAL_US, _KNOWN_INTERVALS_US = 33_000, (6000, 200_000)
_FIRST_PASSES = 3  # The first frame's flow is not known at all.
_USUAL_THRESHOLD, _KEYFRAME_ERROR, _WHITE = 0.3, 0.35, 0.97
_MAX_FLOW = 48.0
_RESIDUAL_US = np.array([300_000, 1_500_000])
_BAND_PIXELS, _MAX_BANDS = 200_000, 4
_FLOW, _ACTIVITY = inputs.CONTEXT.index("flow_x"), inputs.CHANNELS.index("activity")


class Fusion:
    def __init__(self, start: PassStart, other: np.ndarray, multiple: int, threads: int = 1) -> None:
        """`other` is the picture of another keyframe. With 0 `threads`, a large picture gets all cores."""
        self.start, self.white = start, float(start.tone.inverse(_WHITE))
        other = cv2.LUT(to_grey(other), start.tone.inverse(np.linspace(0, 1, 256)))
        self.fixed = pad(np.stack([start.anchor, start.imbalance, start.log_intensity, other]), multiple)
        height, width = shape = self.fixed.shape[1:]
        half, cells = (height // 2, width // 2), (height // inputs.CELL, width // inputs.CELL)
        self.events, self._totals = EventSlice(shape, start.t_us), np.zeros((2, *shape), np.float32)
        self.state, self.new_state = np.zeros((2, 2, *shape), np.float32)  # The scene, and the reference's offset.
        self.state[0] = self.fixed[2]
        error = _KEYFRAME_ERROR if start.keyed else inputs.UNKNOWN_ERROR
        self._memory, self._new_memory = np.zeros((2, 4, *half), np.float32)  # The errors and the residuals.
        self._memory[:2] = error
        self.errors = self._memory[:2]  # The latest that the network has forecast.
        self.work = np.empty((3, *shape), np.float32)  # The prediction, the innovation and the events' change.
        self.channels = np.zeros((len(inputs.CHANNELS), *half), np.float32)
        self._context = np.empty((len(inputs.CONTEXT), *cells), np.float32)
        self._scales, self.threshold = np.zeros(6, np.float32), np.float32(0)
        self._velocity = np.zeros((2, *cells), np.float32)  # As flow for each µs.
        self._velocities = np.zeros((2, 2, *cells), np.float32)  # For this frame, and for the next.
        self._t_us, self._moving_on = start.t_us, False
        bands = max(min(threads or os.cpu_count() or 1, _MAX_BANDS, height * width // _BAND_PIXELS), 1)
        self._bands = list(pairwise(inputs.CELL * (cells[0] * band // bands) for band in range(bands + 1)))
        self._pool = ThreadPoolExecutor(max(bands - 1, 1), "fusion")

    @property
    def interval_us(self) -> int:
        """From the last frame that was committed to the one that was predicted."""
        return max(abs(self._t_us - self.events.from_us), 1)

    @property
    def velocity(self) -> np.ndarray:
        """The latest frame's flow, for each µs."""
        return self._velocities[0]

    @property
    def passes(self) -> int:
        """How often the network should go over the next frame."""
        return 1 if self._moving_on else _FIRST_PASSES

    def predict(self, t_us: int, thresholds: ContrastThresholds, repeated: bool) -> tuple[np.ndarray, np.ndarray]:
        """Returns the CHANNELS and the CONTEXT for the events so far. They are overwritten by the next call."""
        start, self._t_us, (height, width) = self.start, t_us, self.work.shape[1:]
        off, on, shadow = thresholds
        way, self.threshold, interval = -1 if start.backward else 1, np.float32((off + on) / 2), self.interval_us
        self._scales[:] = way * off, way * on, shadow, self.white, 1 / interval, self.threshold
        velocity, flow = self.velocity if repeated else self._velocity, self._context[_FLOW : _FLOW + 2]
        np.clip(velocity * np.float32(interval), -_MAX_FLOW, _MAX_FLOW, out=flow)
        known_interval = np.clip(interval, *_KNOWN_INTERVALS_US)
        sizes = np.log([known_interval / _USUAL_INTERVAL_US, float(self.threshold) / _USUAL_THRESHOLD])
        flags = start.backward, start.hindsight, repeated, not start.keyed
        self._context[_FLOW + 2 :] = np.array([*sizes, *flags])[:, None, None]
        blocks = np.array([cv2.resize(part, (width // BLOCK, height // BLOCK)) for part in flow])
        events = self.events.counts, self.events.times

        def measure(top: int, bottom: int) -> None:
            warp(self.state[0], blocks, self.work[0], top, bottom)
            inputs.move_memory(self._memory, blocks, self.channels, top, bottom)
            inputs.measure(
                self.fixed, self._totals, events, self.state, self._scales, self.work, self.channels, top, bottom
            )

        self._in_bands(measure)
        self._in_bands(lambda *rows: inputs.add_products(self.state[0], self.work, self._context, *rows))
        return self.channels, self._context

    def update(self, maps: Maps, flows: np.ndarray) -> None:
        """Takes the maps, and the flow of this frame and of the next."""
        self._velocities = flows.reshape(self._velocities.shape) / np.float32(self.interval_us)
        self.errors, kept = self._new_memory[:2], np.exp(-self.interval_us / _RESIDUAL_US).astype(np.float32)

        def apply(top: int, bottom: int) -> None:
            results = self.new_state, self.errors
            fuse(maps, self.channels, self.fixed, self.state, self.work, self._scales, results, top, bottom)
            inputs.add_residuals(self.work[0], self.new_state[0], self.channels, kept, self._new_memory, top, bottom)

        self._in_bands(apply)

    def picture(self) -> np.ndarray:
        """Of the update that has not been committed yet."""
        return self._inside(self.start.tone.picture(self.new_state[0]))

    def reference(self) -> np.ndarray:
        """Likewise, each pixel's reference."""
        return self.work[0] + self.work[1] + self.new_state[1] - self.state[1]

    def commit(self) -> bool:
        """Returns whether the frame was far enough on."""
        if self.interval_us < _MIN_INTERVAL_US:
            return False
        self.state, self.new_state = self.new_state, self.state
        self._memory, self._new_memory = self._new_memory, self._memory
        self._velocity, self._moving_on = self._velocities[1], True
        self._in_bands(lambda *rows: inputs.move_counts(self.events.counts, self._totals, *rows))
        self.events.times.fill(0)
        self.events.from_us = self._t_us
        return True

    def mixer_channels(self) -> dict[str, np.ndarray]:
        direction, halves = (
            "backward" if self.start.backward else "forward",
            (self.errors[0], self.channels[_ACTIVITY]),
        )
        return {
            f"{direction}_{name}": self._inside(cv2.resize(half, None, fx=2, fy=2))
            for name, half in zip(FUSED, halves, strict=True)
        }

    def _inside(self, padded: np.ndarray) -> np.ndarray:
        return padded[: self.start.picture.shape[0], : self.start.picture.shape[1]]

    def _in_bands(self, work: Callable[[int, int], None]) -> None:
        others = [self._pool.submit(work, *rows) for rows in self._bands[1:]]
        work(*self._bands[0])
        for other in others:
            other.result()


def compile_loops(start: PassStart, events: Events) -> None:
    """Runs one frame without a network."""
    fusion = Fusion(start, start.picture, 2 * inputs.CELL)
    fusion.events.add(events)
    _, context = fusion.predict(start.t_us + _USUAL_INTERVAL_US, start.thresholds, False)
    maps = np.zeros((4, 20, *(side // BLOCK for side in fusion.work.shape[1:])), np.float32)
    fusion.update(tuple(maps), np.zeros_like(context[:4]))
    fusion.commit()
