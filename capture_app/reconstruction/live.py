"""The picture from the past alone, as the preview shows it."""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from capture_app.keyframes.maker import Keyframe
from capture_app.keyframes.thresholds import Thresholds
from capture_app.keyframes.tone import Tone
from capture_app.phases.segmenter import Phase
from capture_app.pipeline import Instant, Item
from capture_app.reconstruction.planes import Estimate
from capture_app.reconstruction.runtime import Model
from drivers.events.batch import Events


class Frame(NamedTuple):
    t_us: int
    picture: np.ndarray  # uint8


def to_grey(picture: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Drops the padding and rounds to 8 bits."""
    return cv2.add(picture[: shape[0], : shape[1]] * np.float32(255), np.zeros(1), dtype=cv2.CV_8U)


def keyframe_picture(keyframe: Keyframe) -> np.ndarray:
    return to_grey(Estimate(keyframe.levels, keyframe.tone, keyframe.thresholds, 1).keyframe, keyframe.levels.shape)


class Pass:
    """The recurrent network's run away from one keyframe, in either direction."""

    def __init__(self, model: Model, levels: np.ndarray, tone: Tone, thresholds: Thresholds, backward: bool = False):
        self.estimate = Estimate(levels, tone, thresholds, model.multiple, backward)
        self._model = model
        self._state = model.seed(self.estimate.keyframe)

    def step(self) -> np.ndarray:
        picture, self._state = self._model.step(self.estimate.planes(), self._state)
        return picture


class Live:
    """Holds its picture from the first sign of a closing until the next keyframe."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._pass: Pass | None = None
        self._picture = np.zeros((0, 0), np.uint8)

    def feed(self, item: Item) -> Iterator[Frame]:
        """Leaving out an Instant saves its inference and harms no later frame."""
        if isinstance(item, Keyframe):
            self._pass = Pass(self._model, item.levels, item.tone, item.thresholds)
            self._picture = to_grey(self._pass.estimate.keyframe, item.levels.shape)
        elif self._pass and isinstance(item, Events):
            self._pass.estimate.tally.add(item)
        elif self._pass and isinstance(item, Instant):
            if item.phase is Phase.MOTION:
                self._picture = to_grey(self._pass.step(), self._picture.shape)
            yield Frame(item.t_us, self._picture)

    def finish(self) -> Iterator[Frame]:
        """Unlike Full, it has held nothing back."""
        yield from ()

    def close(self) -> None:
        self._pass = None
