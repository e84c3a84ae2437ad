"""The picture from the past alone, as the preview shows it."""

import time
from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from capture_app.keyframes import evidence
from capture_app.keyframes.maker import Keyframe
from capture_app.phases.segmenter import Phase
from capture_app.pipeline import Instant, Item
from capture_app.reconstruction import voxels
from capture_app.reconstruction.passes import Pass, start_pass
from capture_app.reconstruction.planes import Start
from capture_app.reconstruction.runtime import Model
from drivers.events.batch import Events, Size

_SLOWEST_STEP = 0.15
_SMALLEST_SIDE = 48


class Frame(NamedTuple):
    t_us: int
    picture: np.ndarray  # uint8


def to_grey(picture: np.ndarray, gamma: float = 1.0) -> np.ndarray:
    if gamma != 1:
        picture = np.maximum(picture, 0) ** np.float32(gamma)
    return cv2.addWeighted(picture, 255, picture, 0, 0, dtype=cv2.CV_8U)


def keyframe_picture(keyframe: Keyframe, gamma: float = 1.0) -> np.ndarray:
    return to_grey(keyframe.tone.picture(keyframe.levels), gamma)


def prepare(model: Model, size: Size) -> int:
    """Runs the model once at the size that it will have, since a first run is slow, on a GPU above all.

    Returns by how much to divide the sensor's size. A heavy model is timed at ever larger ones.
    """
    model.denoise(np.zeros((len(evidence.PLANES), *size.shape), np.float32))
    reduction = max(min(size) // _SMALLEST_SIDE, 1) if model.takes_voxels else 1
    while True:
        shape = [side + -side % model.manifest.multiple for side in voxels.reduced(size.shape, reduction)]
        state = model.seed(np.zeros(shape, np.float32))[1]
        for _ in range(2):
            started = time.perf_counter()
            model.step(np.zeros((len(model.manifest.planes["step"]), *shape), np.float32), state)
        affordable = int(np.ceil(reduction * ((time.perf_counter() - started) / _SLOWEST_STEP) ** 0.5))
        if affordable >= reduction:
            return reduction
        reduction = max(affordable, reduction // 2, 1)


class Live:
    """Holds its picture from the first sign of a closing until the next keyframe."""

    def __init__(self, model: Model, reduction: int = 1) -> None:
        self.picture = self.keyframe = np.zeros((0, 0), np.uint8)
        self._model, self._reduction = model, reduction
        self._pass: Pass | None = None

    def feed(self, item: Item) -> Iterator[Frame]:
        """Leaving out an Instant saves its inference and harms no later frame."""
        if isinstance(item, Keyframe):
            start = Start.after(item)
            earlier = self._pass.keyframe if self._pass else start.picture
            self._pass = None  # So that the next one can have its memory.
            self._pass = start_pass(self._model, start, earlier, self._reduction)
            self.keyframe = to_grey(self._pass.keyframe)
            self.picture = to_grey(self._pass.keyframe, self._model.manifest.gamma)
        elif self._pass and isinstance(item, Events):
            self._pass.add(item)
        elif self._pass and isinstance(item, Instant):
            if item.phase is Phase.MOTION:
                self.picture = to_grey(self._pass.step(item.t_us, item.response), self._model.manifest.gamma)
            yield Frame(item.t_us, self.picture)

    def finish(self) -> Iterator[Frame]:
        """Unlike Full, it has held nothing back."""
        yield from ()

    def close(self) -> None:
        self._pass = None
