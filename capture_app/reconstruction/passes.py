"""The recurrent network's run away from one keyframe, in either direction of time."""

from typing import Protocol

import numpy as np

from capture_app.analysis.keyframes.contrast_thresholds import ContrastThresholds
from capture_app.reconstruction import voxels
from capture_app.reconstruction.channels import SHARED, PassStart, pad
from capture_app.reconstruction.fusion_pass import FusionPass
from capture_app.reconstruction.integrator import EventIntegrator
from capture_app.reconstruction.runtime import Model
from drivers.formats.events import Events

_MAX_WAITING_EVENTS = 20_000_000


class Pass(Protocol):
    keyframe: np.ndarray

    def add(self, events: Events) -> None: ...

    def step(self, t_us: int, thresholds: ContrastThresholds) -> np.ndarray:
        """Returns the picture after the events added so far, in a form that `to_grey` takes."""

    def mixer_channels(self) -> dict[str, np.ndarray]:
        """What the mixer may want to know of the latest step, by channel."""


class _EstimatePass:
    def __init__(self, model: Model, start: PassStart, other: np.ndarray) -> None:
        self.keyframe = start.picture
        self._model, self._backward = model, start.backward
        self._estimate = EventIntegrator(start, other, model.manifest.multiple)
        self._inside = np.s_[..., : start.picture.shape[0], : start.picture.shape[1]]
        self._state = model.seed(pad(start.picture, model.manifest.multiple), start.backward)[1]

    def add(self, events: Events) -> None:
        self._estimate.count_image.add(events)

    def step(self, t_us: int, thresholds: ContrastThresholds) -> np.ndarray:
        picture, self._state = self._model.step(self._estimate.update(t_us, thresholds), self._state, self._backward)
        return picture[self._inside]

    def mixer_channels(self) -> dict[str, np.ndarray]:
        names = (f"{'backward' if self._backward else 'forward'}_{name}" for name in SHARED)
        return dict(zip(names, self._estimate.channels[self._inside], strict=False))


class _VoxelPass:
    def __init__(self, model: Model, keyframe: np.ndarray, backward: bool, reduction: int) -> None:
        self.keyframe = keyframe
        self._model, self._backward, self._reduction = model, backward, reduction
        small = voxels.resized(keyframe, voxels.reduced(keyframe.shape, reduction))
        # The released networks were trained with reflected margins, the larger half at the top and on the left.
        missing = [-side % model.manifest.multiple for side in small.shape]
        self._margins = [(total - total // 2, total // 2) for total in missing]
        self._inside = tuple(slice(m[0], m[0] + side) for m, side in zip(self._margins, small.shape, strict=True))
        self._state = model.seed(np.pad(small, self._margins, "reflect"), backward)[1]
        self._waiting: list[Events] = []
        self._waiting_events = 0
        self._grid = np.zeros(0)

    def add(self, events: Events) -> None:
        self._waiting.append(events)
        self._waiting_events += len(events)
        while self._waiting_events > _MAX_WAITING_EVENTS and len(self._waiting) > 1:  # Only if steps are being shed.
            self._waiting_events -= len(self._waiting.pop(0))

    def step(self, t_us: int, thresholds: ContrastThresholds) -> np.ndarray:
        standardise = self._model.manifest.standardise_voxels
        self._grid = voxels.voxel_grid(self._waiting, self.keyframe.shape, self._reduction, standardise)
        self._waiting, self._waiting_events = [], 0
        grid = np.pad(-self._grid[::-1] if self._backward else self._grid, [(0, 0), *self._margins], "reflect")
        picture, self._state = self._model.step(grid, self._state, self._backward)
        return voxels.resized(np.ascontiguousarray(picture[self._inside]), self.keyframe.shape)

    def mixer_channels(self) -> dict[str, np.ndarray]:
        return {} if self._backward else dict(zip(voxels.CHANNELS, self._grid, strict=True))


def start_pass(model: Model, start: PassStart, other: np.ndarray, reduction: int = 1) -> Pass:
    """`other` is the picture of another keyframe. `reduction` divides the size that a network of voxels runs at."""
    if model.takes_voxels:
        return _VoxelPass(model, start.picture, start.backward, reduction)
    return (FusionPass if model.fuses else _EstimatePass)(model, start, other)
