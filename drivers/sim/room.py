"""What a real room and a real lens do to the picture, besides the scene and the iris."""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf

import cv2
import numpy as np

from drivers.sim.scene import Scene

_RINGING_HZ, _RINGING_DECAY = 35.0, 0.06  # Of a camera on a light tripod. The decay is in seconds.
_LOOK_BACK = np.arange(0.0, 0.3, 0.004)


@dataclass(frozen=True)
class Room:
    changes: tuple[tuple[float, float], ...] = ((0.0, 1.0),)  # (seconds, light), joined by straight lines.
    every: float = inf  # After this many seconds they repeat.
    crossing: float = 0.0  # Seconds that a change takes from the left of the view to the right, as a shadow does.
    leak: float = 0.0  # For `Optics.leak`.
    shake: float = 0.0  # How far the moving iris shakes the picture, as a share of its width.

    def light(self, t: float, width: int) -> np.ndarray:
        """For each column."""
        times = (t - self.crossing * np.linspace(0, 1, width)).clip(0) % self.every
        return np.interp(times, *np.transpose(self.changes)).astype(np.float32)


ROOMS = {
    "steady": Room(),
    "clouds": Room(((2.0, 1.0), (2.2, 0.45), (3.9, 0.45), (4.5, 1.0), (7.0, 1.0), (9.0, 0.6), (9.8, 1.0)), 10.52),
    "passer-by": Room(((2.0, 1.0), (2.15, 0.35), (2.4, 0.35), (2.55, 1.0)), 5.26, crossing=0.3),
    "lamp": Room(((2.0, 1.0), (2.004, 0.3), (8.0, 0.3), (8.004, 1.0)), 10.52),
    "night": Room(((0.0, 0.04),)),
    "leaky-iris": Room(leak=0.03),
    "shaky-lens": Room(shake=0.003),
}


class SceneInRoom:
    """`iris` gives its position at any time up to the present."""

    def __init__(self, scene: Scene, room: Room, iris: Callable[[float], float]) -> None:
        self._scene, self._room, self._iris = scene, room, iris

    def render(self, t: float) -> np.ndarray:
        picture = self._scene.render(t)
        height, width = picture.shape
        if self._room.changes != Room.changes:
            picture = picture * self._room.light(t, width)
        if self._room.shake and (reach := self._room.shake * width * self._ringing(t)):
            phase = 2 * np.pi * _RINGING_HZ * t
            shift = np.array([[1, 0, reach * np.sin(phase)], [0, 1, reach * np.cos(1.3 * phase)]])
            picture = cv2.warpAffine(picture, shift, (width, height), borderMode=cv2.BORDER_REPLICATE)
        return picture

    def _ringing(self, t: float) -> float:
        """1 while the iris moves, and fading afterwards."""
        now = self._iris(t)
        since = next((back for back in _LOOK_BACK if self._iris(t - back - _LOOK_BACK[1]) != now), inf)
        return float(np.exp(-since / _RINGING_DECAY))
