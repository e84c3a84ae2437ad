"""The picture from the past alone, as the preview shows it."""

import time
from collections.abc import Iterator

import numpy as np

from capture_app.analysis.keyframes import denoiser_input
from capture_app.analysis.keyframes.contrast_thresholds import ContrastThresholds
from capture_app.analysis.keyframes.maker import Keyframe
from capture_app.analysis.keyframes.tone_curve import ToneCurve
from capture_app.analysis.pipeline import FrameRequest, PipelineItem
from capture_app.analysis.segmentation.segmenter import Phase
from capture_app.reconstruction.active_regions import WHOLE_EVERY_US
from capture_app.reconstruction.channels import PassStart
from capture_app.reconstruction.frame import Frame, to_grey
from capture_app.reconstruction.passes import Pass, start_pass
from capture_app.reconstruction.runtime import Model
from drivers.formats.events import Events, Size

_SLOWEST_STEP = 0.15
_MIN_SIDE = 48


def prepare(model: Model, size: Size) -> int:
    """Runs the model once at the size that it will have, since a first run is slow, on a GPU above all.

    Returns by how much to divide the sensor's size. A heavy model is timed at ever larger ones.
    """
    model.denoise(np.zeros((len(denoiser_input.CHANNELS), *size.shape), np.float32))
    reduction = max(min(size) // _MIN_SIDE, 1) if model.takes_voxels else 1
    flat = np.zeros(size.shape, np.float32)
    start = PassStart(0, flat, flat, flat, ToneCurve(np.arange(2.0), np.arange(2.0)), ContrastThresholds(), flat)
    if model.fuses:
        start_pass(model, start._replace(filtered=True), flat).step(WHOLE_EVERY_US, start.thresholds)
    while True:
        trial = start_pass(model, start, flat, reduction)
        for t_us in WHOLE_EVERY_US, 2 * WHOLE_EVERY_US:  # Sooner, a still picture would not go through the network.
            started = time.perf_counter()
            trial.step(t_us, start.thresholds)
        affordable = int(np.ceil(reduction * ((time.perf_counter() - started) / _SLOWEST_STEP) ** 0.5))
        if affordable >= reduction:
            return reduction
        reduction = max(affordable, reduction // 2, 1)


class CausalReconstructor:
    """Holds its picture from the first sign of a closing until the next keyframe."""

    def __init__(self, model: Model, reduction: int = 1) -> None:
        self.picture = self.keyframe = np.zeros((0, 0), np.uint8)
        self._model, self._reduction = model, reduction
        self._pass: Pass | None = None

    def feed(self, item: PipelineItem) -> Iterator[Frame]:
        """Leaving out a FrameRequest saves its inference, and loses no event."""
        if isinstance(item, Keyframe):
            start = PassStart.after(item)
            earlier = start.picture if item.earlier_picture is None else item.earlier_picture / np.float32(255)
            self._thresholds_at = item.thresholds_at
            self._pass = None  # So that the next one can have its memory.
            self._pass = start_pass(self._model, start, earlier, self._reduction)
            self.keyframe = to_grey(self._pass.keyframe)
            self.picture = to_grey(self._pass.keyframe, self._model.manifest.gamma)
        elif self._pass and isinstance(item, Events):
            self._pass.add(item)
        elif self._pass and isinstance(item, FrameRequest):
            if item.phase is Phase.MOTION:
                self.picture = to_grey(
                    self._pass.step(item.t_us, self._thresholds_at(item.t_us)), self._model.manifest.gamma
                )
            yield Frame(item.t_us, self.picture)

    def finish(self) -> Iterator[Frame]:
        """Unlike the bidirectional one, it has held nothing back."""
        yield from ()

    def close(self) -> None:
        self._pass = None
