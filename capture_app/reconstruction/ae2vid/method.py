"""MENet runs on each frame's voxel grid, from both keyframes. SwinIR and RIFE are used if the bundle has them."""

import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import ClassVar

import numpy as np

from capture_app.analysis.keyframes.contrast_thresholds import ContrastThresholds
from capture_app.analysis.keyframes.maker import Keyframe
from capture_app.reconstruction.ae2vid import rife, swinir, voxels
from capture_app.reconstruction.bidirectional import PICTURES, Channels, Mixer, Pass
from capture_app.reconstruction.bundle_method import (
    DENOISERS,
    PICTURE,
    BundleMethod,
    Graphs,
    NetworkMixer,
    StepForEachFrame,
)
from capture_app.reconstruction.frame import Frame, LivePass, keyframe_picture
from capture_app.reconstruction.pass_start import PassStart
from capture_app.reconstruction.runtime.networks import Networks
from drivers.formats.events import Events

PAIR = ("earlier", "later")
VOXEL_MIX = (*PICTURES, *voxels.CHANNELS, "frame_share")

_MAX_WAITING_EVENTS = 20_000_000
_SLOWEST_STEP = 0.15
_MIN_SIDE = 48


class _VoxelPass:
    def __init__(self, networks: Networks, keyframe: np.ndarray, backward: bool, reduction: int = 1) -> None:
        self._shape = keyframe.shape
        self._networks, self._backward, self._reduction = networks, backward, reduction
        small = voxels.resized(keyframe, voxels.reduced(keyframe.shape, reduction))
        # The released networks were trained with reflected margins, the larger half at the top and on the left.
        missing = [-side % networks.manifest.multiple for side in small.shape]
        self._margins = [(total - total // 2, total // 2) for total in missing]
        self._inside = tuple(slice(m[0], m[0] + side) for m, side in zip(self._margins, small.shape, strict=True))
        self._state = networks.seed(np.pad(small, self._margins, "reflect"), backward)[1]
        self._waiting: list[Events] = []
        self._waiting_events = 0
        self._grid = np.zeros(0)

    def add(self, events: Events) -> None:
        self._waiting.append(events)
        self._waiting_events += len(events)
        while self._waiting_events > _MAX_WAITING_EVENTS and len(self._waiting) > 1:  # Only if steps are being shed.
            self._waiting_events -= len(self._waiting.pop(0))

    def step(self, t_us: int, thresholds: ContrastThresholds) -> np.ndarray:
        standardise = self._networks.manifest.standardise_voxels
        self._grid = voxels.voxel_grid(self._waiting, self._shape, self._reduction, standardise)
        self._waiting, self._waiting_events = [], 0
        grid = np.pad(-self._grid[::-1] if self._backward else self._grid, [(0, 0), *self._margins], "reflect")
        picture, self._state = self._networks.step(grid, self._state, self._backward)
        return voxels.resized(np.ascontiguousarray(picture[self._inside]), self._shape)

    def mixer_channels(self) -> Channels:
        return {} if self._backward else dict(zip(voxels.CHANNELS, self._grid, strict=True))


class Ae2vid(BundleMethod):
    GRAPHS: ClassVar[Graphs] = {
        "denoise": [*DENOISERS, PICTURE],
        **dict.fromkeys(("seed", "seed_backward"), (PICTURE,)),
        **dict.fromkeys(("step", "step_backward"), (voxels.CHANNELS,)),
        "mix": [VOXEL_MIX],
        "interpolate": [PAIR],
    }
    _reduction = 1

    @property
    def restore(self) -> Callable[[Keyframe], Keyframe] | None:
        has_swinir = self.networks.manifest.channels.get("denoise") == PICTURE
        return partial(swinir.denoise_keyframe, self.networks) if has_swinir else None

    def live(self, keyframe: Keyframe) -> LivePass:
        start = PassStart.after(keyframe)
        run = _VoxelPass(self.networks, start.picture, False, self._reduction)
        return StepForEachFrame(run, start, keyframe, self.gamma)

    def _start_pass(self, start: PassStart, other: np.ndarray) -> Pass:
        return _VoxelPass(self.networks, start.picture, start.backward)

    def _mixer(self, shape: tuple[int, ...]) -> Mixer:
        return NetworkMixer(self.networks, shape, voxels.CHANNELS)

    def _fill_gap(self, last: Frame, following: Keyframe, times: Sequence[int]) -> Iterator[Frame]:
        if "interpolate" not in self.networks.manifest.channels:
            return super()._fill_gap(last, following, times)
        return rife.interpolate(
            self.networks, last, Frame(following.t_us, keyframe_picture(following, self.gamma)), times
        )

    def _try_steps(self, start: PassStart) -> int:
        """It is heavy, so it is timed at ever larger sizes."""
        reduction = max(min(start.picture.shape) // _MIN_SIDE, 1)
        while True:
            trial = _VoxelPass(self.networks, start.picture, False, reduction)
            for t_us in range(2):
                started = time.perf_counter()
                trial.step(t_us, start.thresholds)
            affordable = int(np.ceil(reduction * ((time.perf_counter() - started) / _SLOWEST_STEP) ** 0.5))
            if affordable >= reduction:
                self._reduction = reduction
                return reduction
            reduction = max(affordable, reduction // 2, 1)
