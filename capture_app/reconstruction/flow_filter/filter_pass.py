"""Runs the filter and its network away from one keyframe, wherever something moves."""

from collections.abc import Container

import numpy as np

from capture_app.analysis.keyframes.contrast_thresholds import ContrastThresholds
from capture_app.reconstruction.bidirectional import PICTURES, Channels
from capture_app.reconstruction.flow_filter.active_regions import ActiveRegions, Box, reduced
from capture_app.reconstruction.flow_filter.extrapolation import Estimate, gain_from
from capture_app.reconstruction.flow_filter.lucas_kanade import CELL
from capture_app.reconstruction.flow_filter.mixing import UNCERTAINTY
from capture_app.reconstruction.flow_filter.recursive_filter import RecursiveFilter
from capture_app.reconstruction.flow_filter.update import MAPS
from capture_app.reconstruction.pass_start import PassStart, pad
from capture_app.reconstruction.runtime.networks import Networks
from drivers.formats.events import Events

FILTERED_STEP = "step_filtered"  # Takes the step's place for events that have passed the TRAIL filter.


def step_for(filtered: bool, graphs: Container[str]) -> str:
    return FILTERED_STEP if filtered and FILTERED_STEP in graphs else "step"


class FilterPass:
    def __init__(self, networks: Networks, start: PassStart, other: np.ndarray) -> None:
        self._networks, self._graph = networks, step_for(start.filtered, networks.manifest.channels)
        self._filter = whole = RecursiveFilter(start, other, networks.manifest.multiple, networks.threads)
        self._regions = ActiveRegions(whole.events.records.shape)
        self._state = networks.run("seed", pad(start.picture[None], networks.manifest.multiple))[0]
        self._uncertainty, self._gain_sums = whole.uncertainty(), np.zeros_like(whole.velocity)

    def add(self, events: Events) -> None:
        self._filter.events.add(events)

    def advance(self, t_us: int, thresholds: ContrastThresholds) -> None:
        whole, elapsed_us = self._filter, abs(t_us - self._filter.start.t_us)
        boxes, whole.t_us = self._regions.find(whole.events.records, elapsed_us), t_us
        self._gain_sums[:] = 0
        if boxes is None or not self._networks.on_cpu:  # On a GPU, each new shape rebuilds every convolution's plan.
            self._run(whole, np.s_[0 : whole.state.shape[1], 0 : whole.state.shape[2]], thresholds)
            whole.commit()
        else:
            whole.commit([(box, self._run(whole.part(box), box, thresholds)) for box in boxes])
        self._regions.commit(boxes, elapsed_us)

    def estimate(self) -> Estimate:
        whole = self._filter
        return Estimate(whole.t_us, whole.state[0].copy(), whole.next_velocity, gain_from(self._gain_sums))

    def step(self, t_us: int, thresholds: ContrastThresholds) -> np.ndarray:
        start = self._filter.start
        if t_us != start.t_us:
            self.advance(t_us, thresholds)
        return start.tone.grey(self._filter.state[0, : start.picture.shape[0], : start.picture.shape[1]])

    def mixer_channels(self) -> Channels:
        names, planes = (*UNCERTAINTY, "velocity"), (*self._uncertainty, self._filter.velocity)
        return {
            f"{PICTURES[self._filter.start.backward]}_{name}": plane for name, plane in zip(names, planes, strict=True)
        }

    def _run(self, part: RecursiveFilter, box: Box, thresholds: ContrastThresholds) -> RecursiveFilter:
        state = self._state[:, *reduced(box, CELL)]
        for repeat in range(part.passes):
            maps, flows, state = self._networks.run(self._graph, *part.predict(thresholds, repeat > 0), state)
            part.update(maps, flows)
        self._state[:, *reduced(box, CELL)] = state
        if part.start.hindsight:  # Only then is there a mixer.
            self._uncertainty[:, *reduced(box, 2)] = part.uncertainty()
        else:
            self._gain_sums[:, *reduced(box, CELL)] = part.gain_sums()
        return part


def compile_loops(start: PassStart, events: Events) -> None:
    """Runs one step without a network, and draws one frame after it."""
    whole = RecursiveFilter(start, start.picture, 2 * CELL)
    whole.events.add(events)
    ActiveRegions(whole.events.records.shape).find(whole.events.records, 0)
    channels, context = whole.predict(start.thresholds, False)
    whole.update(np.zeros((4 * MAPS, *(side // 2 for side in channels.shape[1:])), np.uint8), context[:4])
    estimate = Estimate(0, whole.state[0], 0 * whole.velocity, gain_from(whole.gain_sums()))
    whole.commit()
    start.tone.grey(estimate.scene_at(1, [events], start.thresholds))
