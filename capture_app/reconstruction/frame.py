"""Finished 8-bit pictures."""

from typing import NamedTuple, Protocol

import cv2
import numpy as np

from capture_app.analysis.keyframes.maker import Keyframe
from drivers.formats.events import Events


class Frame(NamedTuple):
    t_us: int
    picture: np.ndarray  # uint8


class LivePass(Protocol):
    """One hold's pictures, from the past alone. One thread may `advance` it while another adds events and draws."""

    def add(self, events: Events) -> None: ...

    def advance(self, t_us: int, shed: bool = False) -> None:
        """Takes the steps that are due, or fewer and longer ones if it may `shed`. All earlier events must be added."""

    def picture(self, t_us: int) -> np.ndarray:
        """From the steps that are finished, and the events since. It never waits for `advance`."""

    def held(self) -> np.ndarray:
        """The picture to show while the iris is not open."""


def to_grey(picture: np.ndarray, gamma: float = 1.0) -> np.ndarray:
    """Takes values from 0 to 1, or a picture that has 8 bits already."""
    if picture.dtype == np.uint8:
        return picture if gamma == 1 else cv2.LUT(picture, to_grey(np.linspace(0, 1, 256), gamma))
    if gamma != 1:
        picture = np.maximum(picture, 0) ** np.float32(gamma)
    return cv2.addWeighted(picture, 255, picture, 0, 0, dtype=cv2.CV_8U)


def keyframe_picture(keyframe: Keyframe, gamma: float = 1.0) -> np.ndarray:
    return to_grey(keyframe.tone.picture(keyframe.log_intensity), gamma)
