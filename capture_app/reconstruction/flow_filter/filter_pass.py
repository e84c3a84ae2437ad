"""Runs the filter and its network away from one keyframe, wherever something moves."""

from collections.abc import Container

import numpy as np

from capture_app.analysis.keyframes.contrast_thresholds import ContrastThresholds
from capture_app.reconstruction.flow_filter.active_regions import ActiveRegions, Box, reduced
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
        self.keyframe, self._networks = start.picture, networks
        self._graph = step_for(start.filtered, networks.manifest.channels)
        self._filter = whole = RecursiveFilter(start, other, networks.manifest.multiple, networks.threads)
        self._regions = ActiveRegions(whole.events.records.shape)
        self._state = networks.run("seed", pad(start.picture[None], networks.manifest.multiple))[0]
        self._picture, self._uncertainty = start.tone.grey(whole.state[0]), whole.uncertainty()

    def add(self, events: Events) -> None:
        self._filter.events.add(events)

    def step(self, t_us: int, thresholds: ContrastThresholds) -> np.ndarray:
        whole, self._picture = self._filter, self._picture.copy()
        elapsed_us, parts = abs(t_us - whole.start.t_us), []
        boxes = self._regions.find(whole.events.records, elapsed_us)
        whole.t_us = t_us
        for box in [np.s_[0 : len(self._picture), 0 : self._picture.shape[1]]] if boxes is None else boxes:
            part = whole if boxes is None else whole.part(box)
            parts.append((box, part, self._run(part, box, thresholds)))
        if whole.far_enough:
            for box, _, state in parts:
                self._state[:, *reduced(box, CELL)] = state
            whole.commit(None if boxes is None else [(box, part) for box, part, _ in parts])
            self._regions.commit(boxes, elapsed_us)
        return np.ascontiguousarray(self._picture[: len(self.keyframe), : self.keyframe.shape[1]])

    def mixer_channels(self) -> dict[str, np.ndarray]:
        direction = "backward" if self._filter.start.backward else "forward"
        return {f"{direction}_{name}": half for name, half in zip(UNCERTAINTY, self._uncertainty, strict=True)}

    def _run(self, part: RecursiveFilter, box: Box, thresholds: ContrastThresholds) -> np.ndarray:
        """Returns the network's new state."""
        state = self._state[:, *reduced(box, CELL)]
        for repeat in range(part.passes):
            channels, context = part.predict(thresholds, repeat > 0)
            maps, flows, state = self._networks.run(self._graph, channels, context, state)
            part.update(maps, flows)
        self._picture[box] = part.picture()
        if part.start.hindsight:  # Only then is there a mixer.
            self._uncertainty[:, *reduced(box, 2)] = part.uncertainty()
        return state


def compile_loops(start: PassStart, events: Events) -> None:
    """Runs one frame without a network."""
    part = RecursiveFilter(start, start.picture, 2 * CELL)
    part.events.add(events)
    ActiveRegions(part.events.records.shape).find(part.events.records, 0)
    channels, context = part.predict(start.thresholds, False)
    part.update(np.zeros((4 * MAPS, *(side // 2 for side in channels.shape[1:])), np.uint8), context[:4])
    part.picture()
    part.commit()
