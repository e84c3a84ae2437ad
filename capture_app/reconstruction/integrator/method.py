"""A recurrent network corrects the summed events, at each frame."""

from typing import ClassVar

import numpy as np

from capture_app.analysis.keyframes.contrast_thresholds import ContrastThresholds
from capture_app.reconstruction.bidirectional import PICTURES, Channels, Pass
from capture_app.reconstruction.bundle_method import DENOISERS, PICTURE, BundleMethod, Graphs
from capture_app.reconstruction.integrator.event_integrator import STEP, EventIntegrator
from capture_app.reconstruction.pass_start import PassStart, pad
from capture_app.reconstruction.runtime.networks import Networks
from drivers.formats.events import Events

_SHARED = STEP[:3]  # With the mixer.
_MIX = (*PICTURES, *(f"{direction}_{name}" for direction in PICTURES[:2] for name in _SHARED))


class _EstimatePass:
    def __init__(self, networks: Networks, start: PassStart, other: np.ndarray) -> None:
        self._networks, self._direction, multiple = networks, PICTURES[start.backward], networks.manifest.multiple
        self._estimate = EventIntegrator(start, other, multiple)
        self._inside = np.s_[..., : start.picture.shape[0], : start.picture.shape[1]]
        self._state = networks.seed(pad(start.picture, multiple))[1]

    def add(self, events: Events) -> None:
        self._estimate.count_image.add(events)

    def step(self, t_us: int, thresholds: ContrastThresholds) -> np.ndarray:
        picture, self._state = self._networks.step(self._estimate.update(t_us, thresholds), self._state)
        return picture[self._inside]

    def mixer_channels(self) -> Channels:
        names = (f"{self._direction}_{name}" for name in _SHARED)
        return dict(zip(names, self._estimate.channels[self._inside], strict=False))


class Integrator(BundleMethod):
    GRAPHS: ClassVar[Graphs] = {"denoise": DENOISERS, "seed": [PICTURE], "step": [STEP], "mix": [_MIX]}

    def _start_pass(self, start: PassStart, other: np.ndarray) -> Pass:
        return _EstimatePass(self.networks, start, other)
