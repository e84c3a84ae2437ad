"""The filter's passes and its mixer, as a method."""

from collections.abc import Iterator, Sequence
from copy import copy
from typing import ClassVar, Self

import numpy as np

from capture_app.analysis.keyframes.maker import Keyframe
from capture_app.reconstruction.bidirectional import Pass
from capture_app.reconstruction.bundle_method import DENOISERS, PICTURE, BundleMethod, Graphs
from capture_app.reconstruction.flow_filter import inputs, mixing
from capture_app.reconstruction.flow_filter.active_regions import WHOLE_EVERY_US
from capture_app.reconstruction.flow_filter.filter_pass import FILTERED_STEP, FilterPass
from capture_app.reconstruction.flow_filter.full import full_pictures
from capture_app.reconstruction.flow_filter.live import LiveFilter
from capture_app.reconstruction.frame import Frame, LivePass
from capture_app.reconstruction.hold import Hold
from capture_app.reconstruction.pass_start import PassStart

_MAX_HOLDS = 8


class FlowFilter(BundleMethod):
    GRAPHS: ClassVar[Graphs] = {
        "denoise": DENOISERS,
        "seed": [PICTURE],
        **dict.fromkeys(("step", FILTERED_STEP), (inputs.CHANNELS,)),
        "mix": [mixing.CHANNELS],
    }
    needs_keyframe = False

    def shared(self, holds: int) -> tuple[Self, int]:
        """Where there are many cores, each hold gets two, which takes half the memory."""
        share, cores = copy(self), self.networks.cores
        workers = min(holds, cores, max(cores // 2, 2), _MAX_HOLDS) if holds > 1 and self.networks.on_cpu else 1
        share.networks = self.networks.shared(workers)
        return share, workers

    def live(self, keyframe: Keyframe) -> LivePass:
        return LiveFilter(self.networks, keyframe)

    def full(self, hold: Hold, following: Keyframe, times: Sequence[int]) -> Iterator[Frame]:
        """The blind time is filled from the frame at its start, whether or not that is asked for."""
        asked = set(times)
        frames = super().full(hold, following, sorted(asked | {following.blind_since_us}))
        return (frame for frame in frames if frame.t_us in asked)

    def _mixed(self, hold: Hold, following: Keyframe, times: Sequence[int]) -> Iterator[np.ndarray]:
        return full_pictures(self.networks, hold, following, times)

    def _start_pass(self, start: PassStart, other: np.ndarray) -> Pass:
        return FilterPass(self.networks, start, other)

    def _try_steps(self, start: PassStart) -> int:
        for filtered in False, True:  # Sooner, a still picture would not go through the network.
            self._start_pass(start._replace(filtered=filtered), start.picture).step(WHOLE_EVERY_US, start.thresholds)
        return 1
