"""Runs the built-in kind of model away from one keyframe, wherever something moves."""

import numpy as np

from capture_app.analysis.keyframes.contrast_thresholds import ContrastThresholds
from capture_app.reconstruction.active_regions import ActiveRegions, Box, reduced
from capture_app.reconstruction.channels import FUSED, PassStart, pad
from capture_app.reconstruction.fusion import Fusion
from capture_app.reconstruction.fusion_update import MAPS
from capture_app.reconstruction.lucas_kanade import CELL
from capture_app.reconstruction.runtime import Model
from drivers.formats.events import Events


class FusionPass:
    def __init__(self, model: Model, start: PassStart, other: np.ndarray) -> None:
        self.keyframe, self._model = start.picture, model
        self._fusion = fusion = Fusion(start, other, model.manifest.multiple, model.threads)
        self._regions = ActiveRegions(fusion.events.records.shape)
        self._state = model.fusing_seed(pad(start.picture, model.manifest.multiple))
        self._picture, self._doubts = start.tone.grey(fusion.state[0]), fusion.doubts()

    def add(self, events: Events) -> None:
        self._fusion.events.add(events)

    def step(self, t_us: int, thresholds: ContrastThresholds) -> np.ndarray:
        whole, self._picture = self._fusion, self._picture.copy()
        elapsed_us, parts = abs(t_us - whole.start.t_us), []
        boxes = self._regions.find(whole.events.records, elapsed_us)
        whole.t_us = t_us
        for box in [np.s_[0 : len(self._picture), 0 : self._picture.shape[1]]] if boxes is None else boxes:
            fusion = whole if boxes is None else whole.part(box)
            parts.append((box, fusion, self._run(fusion, box, thresholds)))
        if whole.far_enough:
            for box, _, state in parts:
                self._state[:, *reduced(box, CELL)] = state
            whole.commit(None if boxes is None else [(box, fusion) for box, fusion, _ in parts])
            self._regions.commit(boxes, elapsed_us)
        return np.ascontiguousarray(self._picture[: len(self.keyframe), : self.keyframe.shape[1]])

    def mixer_channels(self) -> dict[str, np.ndarray]:
        direction = "backward" if self._fusion.start.backward else "forward"
        return {f"{direction}_{name}": half for name, half in zip(FUSED, self._doubts, strict=True)}

    def _run(self, fusion: Fusion, box: Box, thresholds: ContrastThresholds) -> np.ndarray:
        """Returns the network's new state."""
        state = self._state[:, *reduced(box, CELL)]
        for repeat in range(fusion.passes):
            channels, context = fusion.predict(thresholds, repeat > 0)
            maps, flows, state = self._model.fusing_step(channels, context, state, fusion.start.filtered)
            fusion.update(maps, flows)
        self._picture[box] = fusion.picture()
        if fusion.start.hindsight:  # Only then is there a mixer.
            self._doubts[:, *reduced(box, 2)] = fusion.doubts()
        return state


def compile_loops(start: PassStart, events: Events) -> None:
    """Runs one frame without a network."""
    fusion = Fusion(start, start.picture, 2 * CELL)
    fusion.events.add(events)
    ActiveRegions(fusion.events.records.shape).find(fusion.events.records, 0)
    channels, context = fusion.predict(start.thresholds, False)
    fusion.update(np.zeros((4 * MAPS, *(side // 2 for side in channels.shape[1:])), np.uint8), context[:4])
    fusion.picture()
    fusion.commit()
