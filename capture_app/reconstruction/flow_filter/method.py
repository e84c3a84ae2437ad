"""The filter's passes and its mixer, as a method."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import ClassVar

import numpy as np

from capture_app.analysis.keyframes.maker import Keyframe
from capture_app.reconstruction.bidirectional import Pass, mixed_pictures
from capture_app.reconstruction.bundle_method import DENOISERS, PICTURE, BundleMethod, Graphs
from capture_app.reconstruction.flow_filter import inputs, mixing
from capture_app.reconstruction.flow_filter.active_regions import WHOLE_EVERY_US
from capture_app.reconstruction.flow_filter.filter_pass import FILTERED_STEP, FilterPass
from capture_app.reconstruction.hold import Hold
from capture_app.reconstruction.pass_start import PassStart


class FlowFilter(BundleMethod):
    GRAPHS: ClassVar[Graphs] = {
        "denoise": DENOISERS,
        "seed": [PICTURE],
        **dict.fromkeys(("step", FILTERED_STEP), (inputs.CHANNELS,)),
        "mix": [mixing.CHANNELS],
    }
    needs_keyframe = False
    short_steps = True

    def _start_pass(self, start: PassStart, other: np.ndarray) -> Pass:
        return FilterPass(self.networks, start, other)

    def _mixed(self, hold: Hold, following: Keyframe, times: Sequence[int]) -> Iterator[np.ndarray]:
        mixer, halved = mixing.WeightedMixer(self.networks, following.log_intensity.shape), self.networks.halved
        return mixed_pictures(hold, following, times, partial(FilterPass, halved or self.networks), mixer, bool(halved))

    def _try_steps(self, start: PassStart) -> int:
        for filtered in False, True:  # Sooner, a still picture would not go through the network.
            self._start_pass(start._replace(filtered=filtered), start.picture).step(WHOLE_EVERY_US, start.thresholds)
        return 1
