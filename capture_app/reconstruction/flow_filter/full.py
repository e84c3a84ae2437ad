"""The full picture: both passes step on a fixed grid of times, and frames in between are drawn from the two around."""

from collections import deque
from collections.abc import Iterator, Sequence
from functools import partial

import cv2
import numpy as np

from capture_app.analysis.keyframes.maker import Keyframe
from capture_app.reconstruction import grid
from capture_app.reconstruction.bidirectional import mixed_pictures
from capture_app.reconstruction.flow_filter.filter_pass import FilterPass
from capture_app.reconstruction.flow_filter.interpolation import Interval
from capture_app.reconstruction.flow_filter.mixing import WeightedMixer
from capture_app.reconstruction.hold import Hold
from capture_app.reconstruction.pass_start import PassStart, pad
from capture_app.reconstruction.runtime.networks import Networks

_GREYS = np.linspace(0, 1, 256)


def _step_times(hold: Hold, following: Keyframe) -> list[int]:
    """The hold's two ends, and the grid's times that follow any events and are not too near an end."""
    times, end_us, margin_us = [hold.keyframe.t_us], following.blind_since_us, grid.INTERVAL_US // 3
    while events := next(hold.events(times[-1]), None):
        if (t_us := grid.after(max(int(events.t[0]), times[-1] + margin_us))) >= end_us - margin_us:
            break
        times.append(t_us)
    return [*times, end_us] if end_us > times[0] else times


def full_pictures(networks: Networks, hold: Hold, following: Keyframe, times: Sequence[int]) -> Iterator[np.ndarray]:
    """The `times` end by the blind time."""
    steps, wanted, beside = _step_times(hold, following), deque(times), networks.cores > 1 and networks.on_cpu
    (height, width), tone = following.log_intensity.shape, PassStart.after(hold.keyframe, following).tone
    start_pass, mixer = partial(FilterPass, networks.shared(1 + beside)), WeightedMixer(networks, (height, width))
    mixed, to_scene = mixed_pictures(hold, following, steps, start_pass, mixer, beside), tone.inverse(_GREYS)

    def scene(picture: np.ndarray) -> np.ndarray:
        return cv2.LUT(pad(picture, networks.manifest.multiple), to_scene)

    start_us, first, backward = steps[0], np.zeros(0), np.zeros(0)
    for end_us, (last, channels) in zip(steps, mixed, strict=True):
        if wanted and start_us < wanted[0] < end_us:
            velocity = (channels["forward_velocity"] - backward) / 2
            interval = Interval((start_us, end_us), (scene(first), scene(last)), velocity, hold, following.thresholds)
            while wanted and wanted[0] < end_us:
                yield tone.grey(interval.scene_at(wanted.popleft())[:height, :width])
        while wanted and wanted[0] <= end_us:
            wanted.popleft()
            yield last
        start_us, first, backward = end_us, last, channels["backward_velocity"]
