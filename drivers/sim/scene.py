"""What the simulated camera looks at, in linear light where 1 is white."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

import cv2
import numpy as np
from numba import njit

from drivers.errors import FormatError
from drivers.formats.events import Size

GAMMA = 2.2
_BLACK = 0.003  # No surface reflects nothing.
_PICTURES = Path(__file__).with_name("pictures")
_LINEAR = (_BLACK + (1 - _BLACK) * np.linspace(0, 1, 256) ** GAMMA).astype(np.float32)


class Scene(Protocol):
    def render(self, t: float) -> np.ndarray:
        """Returns a float32 picture, for reading only, valid until the next call. `t`, in seconds, never goes back."""


@dataclass(frozen=True)
class Sway:
    """A smooth path to and fro, in pixels."""

    centre: tuple[float, float] = (0.0, 0.0)
    reach: tuple[float, float] = (0.0, 0.0)
    period: tuple[float, float] = (1.0, 1.0)
    phase: tuple[float, float] = (0.0, 0.0)

    def at(self, t: float) -> tuple[float, float]:
        x, y = (
            self.centre[i] + self.reach[i] * math.sin(math.tau * t / self.period[i] + self.phase[i]) for i in (0, 1)
        )
        return x, y

    def hastened(self, pace: float) -> "Sway":
        return replace(self, period=(self.period[0] / max(pace, 1e-9), self.period[1] / max(pace, 1e-9)))


@dataclass(frozen=True)
class Sprite:
    picture: np.ndarray
    opacity: np.ndarray
    path: Sway  # Of its top left corner.


@njit(nogil=True, cache=True, fastmath=True)
def _paste(canvas: np.ndarray, picture: np.ndarray, opacity: np.ndarray, left: float, top: float) -> None:
    """Blends `picture` in at a fractional position."""
    x0, y0 = int(np.ceil(left)), int(np.ceil(top))
    fx, fy = np.float32(x0 - left), np.float32(y0 - top)
    gx, gy = np.float32(1) - fx, np.float32(1) - fy
    first, last = max(-x0, 0), min(picture.shape[1] - 1, canvas.shape[1] - x0)
    for y in range(max(-y0, 0), min(picture.shape[0] - 1, canvas.shape[0] - y0)):
        out = canvas[y0 + y, x0 + first :]
        upper, lower = picture[y, first:], picture[y + 1, first:]
        upper_cover, lower_cover = opacity[y, first:], opacity[y + 1, first:]
        for x in range(last - first):
            value = gy * (gx * upper[x] + fx * upper[x + 1]) + fy * (gx * lower[x] + fx * lower[x + 1])
            cover = gy * (gx * upper_cover[x] + fx * upper_cover[x + 1])
            cover += fy * (gx * lower_cover[x] + fx * lower_cover[x + 1])
            out[x] += cover * (value - out[x])


class Stage:
    """Sprites in front of a backdrop. If the camera pans, the backdrop must be larger than the view."""

    def __init__(self, size: Size, backdrop: np.ndarray, sprites: Sequence[Sprite] = (), pan: Sway | None = None):
        self._backdrop, self._sprites, self._pan = backdrop, sprites, pan
        self._solid = np.ones_like(backdrop)
        self._canvas = np.zeros(size.shape, np.float32)
        self._covered: list[tuple[slice, slice]] = [np.s_[:, :]]  # Where the canvas differs from a still backdrop.

    def render(self, t: float) -> np.ndarray:
        if self._pan:
            x, y = self._pan.at(t)
            _paste(self._canvas, self._backdrop, self._solid, -x, -y)
        else:
            for part in self._covered:
                self._canvas[part] = self._backdrop[part]
        self._covered = []
        for sprite in self._sprites:
            (left, top), (height, width) = sprite.path.at(t), sprite.picture.shape
            _paste(self._canvas, sprite.picture, sprite.opacity, left, top)
            x, y = math.ceil(left), math.ceil(top)
            self._covered.append(np.s_[max(y, 0) : max(y + height, 0), max(x, 0) : max(x + width, 0)])
        return self._canvas


class VideoScene:
    """A video in a loop, cross-faded between its frames."""

    def __init__(self, path: Path, size: Size) -> None:
        self._size = size
        self._video = cv2.VideoCapture(str(path))
        self._interval = 1 / (self._video.get(cv2.CAP_PROP_FPS) or 30)
        if not self._video.grab():
            raise FormatError(f"Cannot read {path} as a picture or a video. Give a PNG, JPEG or MP4 file.")
        self._earlier = self._later = self._next_frame()
        self._later_t = 0.0

    def render(self, t: float) -> np.ndarray:
        while self._later_t < t:
            self._earlier, self._later = self._later, self._next_frame()
            self._later_t += self._interval
        share = (self._later_t - t) / self._interval
        return cv2.addWeighted(self._earlier, share, self._later, 1 - share, 0)

    def _next_frame(self) -> np.ndarray:
        found, frame = self._video.read()
        if not found:
            self._video.set(cv2.CAP_PROP_POS_FRAMES, 0)
            found, frame = self._video.read()
        if not found:
            return np.zeros(self._size.shape, np.float32)
        return fill(cv2.LUT(cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY), _LINEAR), self._size)


def read_picture(path: Path) -> np.ndarray | None:
    """Returns None if the file is not a picture."""
    data = np.fromfile(path, np.uint8, count=1 << 28)  # OpenCV cannot open every Windows path itself.
    grey = cv2.imdecode(data, cv2.IMREAD_GRAYSCALE) if len(data) else None
    return None if grey is None else cv2.LUT(grey, _LINEAR)


def fill(picture: np.ndarray, size: Size) -> np.ndarray:
    """Scales and crops a picture to cover `size`."""
    height, width = picture.shape
    scale = min(width / size.width, height / size.height)
    left, top = round((width - scale * size.width) / 2), round((height - scale * size.height) / 2)
    crop = picture[top : height - top, left : width - left]
    return cv2.resize(crop, size, interpolation=cv2.INTER_AREA if scale >= 1 else cv2.INTER_LINEAR)


def disc(picture: np.ndarray, diameter: int, path: Sway) -> Sprite:
    y, x = np.indices((diameter, diameter)) - (diameter - 1) / 2
    opacity = np.clip(diameter / 2 - 1.5 - np.hypot(x, y), 0, 1).astype(np.float32)
    return Sprite(fill(picture, Size(diameter, diameter)), opacity, path)


def open_scene(name: str, size: Size, pace: float = 1.0) -> Scene:
    """`name` is demo, white, dark, or the path of a picture or a video."""
    if name in ("white", "dark"):
        return Stage(size, np.full(size.shape, 0.8 * (name == "white"), np.float32))
    path = _PICTURES / "coffee.jpg" if name == "demo" else Path(name).expanduser()
    if not path.is_file():
        raise FormatError(f"There is no scene '{name}'. Give demo, white, dark, or a picture or video file.")
    backdrop = read_picture(path)
    if backdrop is None:
        return VideoScene(path, size)
    width, height = size
    paths = {
        "cat.jpg": Sway((0.40 * width, 0.10 * height), (0.36 * width, 0.07 * height), (11.0, 4.3), (-1.2, 0.0)),
        "astronaut.jpg": Sway((0.42 * width, 0.62 * height), (0.38 * width, 0.05 * height), (14.0, 3.1), (2.2, 1.0)),
    }
    pictures = ((read_picture(_PICTURES / file), path.hastened(pace)) for file, path in paths.items())
    sprites = [disc(picture, max(height * 3 // 10, 4), path) for picture, path in pictures if picture is not None]
    return Stage(size, fill(backdrop, size), sprites)
