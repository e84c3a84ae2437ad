"""Random scenes in layers, whose optical flow is known: with parallax, shake, zoom, deformation and changing light.

Places and displacements are complex numbers, x + iy, in pixels.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from drivers.formats.events import Size
from models.training.scenes import random_outline, random_texture, spread
from models.training.videos import Excerpt, Video

_CELL = 8  # Motion is worked out for cells of this many pixels a side.
_CROWDED = 0.3  # Of the still scenes. Each thing that moves off can leave a ghost, and the network needs many.


class Oscillation:
    """A sum of sines, of which each is given by its reach and its top speed. It may slow down, start and stop."""

    def __init__(self, rng: np.random.Generator, *parts: tuple[complex, float]) -> None:
        self._reach = np.array([reach for reach, _ in parts], complex)
        self._rate = np.array([speed / max(abs(reach), 1e-9) for reach, speed in parts])
        self._phase = rng.uniform(0, 2 * np.pi, len(parts))
        self._unevenness, self._pulse = rng.choice([0, 0, rng.random()]), spread(rng, 1, 6)
        self._span = np.sort(rng.uniform(0, 4, 2)) + np.array([-1, 0.5]) if rng.random() < 0.2 else (-np.inf, np.inf)

    def __call__(self, t: float) -> complex:
        t = min(max(t, self._span[0]), self._span[1])
        t += self._unevenness * np.sin(self._pulse * t) / self._pulse
        return complex(self._reach @ np.sin(self._rate * t + self._phase))


@dataclass(frozen=True)
class Layer:
    texture: np.ndarray | Excerpt
    opacity: np.ndarray | None  # The backdrop has none, and is mirrored without end.
    origin: complex  # Where the texture's middle lies.
    parallax: float
    slant: float  # How the parallax grows from row to row, as on a floor.
    path: Oscillation
    turn: Oscillation  # Its real part is the logarithm of a zoom, and the other an angle.
    bend: Oscillation
    wavenumber: complex


class LayeredScene:
    def __init__(
        self, size: Size, layers: Sequence[Layer], pan: Oscillation, turn: Oscillation, light: Oscillation
    ) -> None:
        """The real part of `light` is the logarithm of a gain, and the other part its slope across the picture."""
        self._size, self._layers, self._pan, self._turn, self._light = size, layers, pan, turn, light
        # One cell of margin, since resizing repeats a grid's edge.
        x, y = (_CELL * (np.arange(-1, side // _CELL + 1) + 0.5) - side / 2 for side in size)
        self._cells = x + 1j * y[:, None]
        self._across = np.linspace(-1, 1, size.width, dtype=np.float32)
        speed = max(np.abs(self.flow(t, t + 0.01)).max() / 0.01 for t in (0.5, 1.2, 2.0))
        self._interval = float(np.clip(1.2 / (speed + 1), 0.004, 0.016))
        self._exact = lru_cache(4)(self._compose)

    def render(self, t: float) -> np.ndarray:
        """Composing is slow, so it is done about once for each pixel of motion."""
        index, share = divmod(t / self._interval, 1)
        return cv2.addWeighted(self._exact(index), 1 - share, self._exact(index + 1), share, 0)

    def flow(self, t: float, other_t: float) -> np.ndarray:
        """For each cell, the x and the y by which what it shows at `t` lies elsewhere at `other_t`."""
        flow = np.zeros_like(self._cells)
        for layer in self._layers:
            wanted, scale = self._places(layer, self._cells, t)
            cover = 1.0
            if layer.opacity is not None:  # A thing's flow is needed up to its outline.
                cover = np.minimum(3 * _sample(cv2.blur(layer.opacity, (_CELL, _CELL)), _pairs(wanted)), 1)
                cover = cover * (layer.opacity.max() > 0.9)  # A shadow moves nothing.
            if isinstance(layer.texture, Excerpt):
                velocity = _sample(layer.texture.velocity((t + other_t) / 2), _pairs(wanted), mirrored=True)
                wanted = wanted + velocity @ np.array([1, 1j]) * (other_t - t)
            found = self._cells
            for _ in range(3):
                found = found + (wanted - self._places(layer, found, other_t)[0]) / scale
            flow += cover * (found - self._cells - flow)
        return np.stack([flow.real, flow.imag])[:, 1:-1, 1:-1]

    def _places(self, layer: Layer, pixels: np.ndarray, t: float) -> tuple[np.ndarray, complex]:
        """Returns where `pixels` lie in the texture, from its middle, and by how much that mapping multiplies."""
        zoom, own = np.exp(self._turn(t)), np.exp(layer.turn(t))
        pan = self._pan(t) * (layer.parallax + layer.slant * pixels.imag)
        places = (pixels * zoom + pan - layer.origin - layer.path(t)) * own
        if bend := layer.bend(t):
            waves = places * layer.wavenumber
            places = places + bend.real * np.sin(waves.imag) + 1j * bend.imag * np.cos(waves.real)
        return places, zoom * own

    def _compose(self, index: float) -> np.ndarray:
        t, canvas = index * self._interval, np.zeros(self._size.shape, np.float32)
        for layer in self._layers:
            texture = layer.texture.render(t) if isinstance(layer.texture, Excerpt) else layer.texture
            coarse = _pairs(self._places(layer, self._cells, t)[0])
            if layer.opacity is not None and np.abs(coarse).max(axis=2).min() > len(texture) / 2 + _CELL:
                continue
            places = cv2.resize(coarse, None, fx=_CELL, fy=_CELL)[_CELL:-_CELL, _CELL:-_CELL]
            picture = _sample(texture, places, mirrored=layer.opacity is None)
            canvas += picture if layer.opacity is None else _sample(layer.opacity, places) * (picture - canvas)
        light = self._light(t)
        return canvas * np.exp(light.real + light.imag * self._across) if light else canvas


def _pairs(places: np.ndarray) -> np.ndarray:
    return places.astype(np.complex64).view(np.float32).reshape(*places.shape, 2)


def _sample(texture: np.ndarray, places: np.ndarray, mirrored: bool = False) -> np.ndarray:
    middle = np.complex64(complex(texture.shape[1] - 1, texture.shape[0] - 1) / 2)
    places = (places.view(np.complex64) + middle).view(np.float32)
    border = cv2.BORDER_REFLECT if mirrored else cv2.BORDER_CONSTANT
    return cv2.remap(texture, places, None, cv2.INTER_LINEAR, borderMode=border)


def _anywhere(rng: np.random.Generator, length: float) -> complex:
    return length * np.exp(2j * np.pi * rng.random())


def _sometimes(rng: np.random.Generator, chance: float, *parts: tuple[complex, float]) -> Oscillation:
    return Oscillation(rng, *(parts if rng.random() < chance else ()))


def _thing(photos: Sequence[np.ndarray], size: Size, rng: np.random.Generator, moves: bool, largest: float) -> Layer:
    side = round(spread(rng, 0.14, largest) * min(size))
    box = Size(side, side)
    opacity = random_outline(box, rng, side / 2 - 2, np.full(2, side / 2))
    for _ in range(rng.choice([0, 0, 0, 2, 4])):  # Holes and thin parts.
        opacity *= 1 - random_outline(box, rng, side * rng.uniform(0.1, 0.4), rng.random(2) * side)
    texture = random_texture(photos, box, rng) ** rng.choice([1, 1, 1, 0.3]) * spread(rng, 0.1, 2)
    if moves and rng.random() < 0.06:  # A shadow.
        texture, opacity = texture * 0, cv2.GaussianBlur(opacity, (0, 0), 2) * rng.uniform(0.3, 0.8)
    elif rng.random() < 0.3:
        opacity = cv2.GaussianBlur(opacity, (0, 0), rng.uniform(0.5, 1.2))
    speed = spread(rng, 15, 350)
    paths = [(_anywhere(rng, min(size) * rng.uniform(0.1, reach)), speed * reach) for reach in (1, 0.35)]
    wavelength = side * rng.uniform(0.5, 1.5)
    return Layer(
        texture.astype(np.float32),
        opacity.astype(np.float32),
        complex(*rng.uniform(-0.5, 0.5, 2) * size),
        parallax=rng.uniform(1, 2.2),
        slant=0,
        path=_sometimes(rng, moves, *paths),
        turn=_sometimes(
            rng, 0.45 * moves, (1j * spread(rng, 0.1, 3), spread(rng, 0.2, 2)), (0.3, spread(rng, 0.05, 0.5))
        ),
        bend=_sometimes(rng, 0.35 * moves, *[(way * wavelength / 16, spread(rng, 5, 50)) for way in (1, 1j)]),
        wavenumber=_anywhere(rng, 2 * np.pi / wavelength),
    )


def random_scene(
    photos: Sequence[np.ndarray], videos: Sequence[Video], size: Size, rng: np.random.Generator, panning: bool
) -> LayeredScene:
    filmed = bool(videos) and rng.random() < 0.25
    texture: np.ndarray | Excerpt
    if filmed:
        area = Size(*(side * (3 if panning else 2) // 2 for side in size))
        texture = Excerpt(videos[int(rng.integers(len(videos)))], area, rng, rng.random(), spread(rng, 0.7, 2.5))
    else:
        halves = int(rng.choice([3, 4])) if panning else 2
        texture = random_texture(photos, Size(*(side * halves // 2 for side in size)), rng)
    still, slant = Oscillation(rng), rng.choice([0, rng.uniform(-1, 1)]) / size.height
    layers = [Layer(texture, None, 0j, 1.0, slant, still, still, still, 0j)]
    scenery = rng.choice([0, 0, 2, 4]) * panning
    things = rng.choice([0, 0, 1]) if filmed else rng.integers(0, 3) if panning else rng.integers(1, 5)
    largest = 1.1
    if not (panning or filmed) and rng.random() < _CROWDED:
        things, largest = rng.integers(4, 9), 0.4
    layers += [_thing(photos, size, rng, index >= scenery, largest) for index in range(scenery + things)]
    speed = spread(rng, 7, 180)
    sweep = [(_anywhere(rng, speed * spread(rng, 0.25, 2)), speed * share) for share in (1, rng.choice([0, 0.5]))]
    shake = [
        (_anywhere(rng, reach), reach * spread(rng, 6, 30)) for reach in rng.uniform(0.2, 1, 3) * spread(rng, 0.3, 3)
    ]
    pan = _sometimes(rng, panning, *[sweep, sweep, sweep + shake, shake][rng.choice(4, p=[0.3, 0.3, 0.3, 0.1])])
    turn = _sometimes(rng, 0.45 * panning, (0.3, spread(rng, 0.02, 0.4)), (0.4j, spread(rng, 0.02, 0.6)))
    light = _sometimes(rng, 0.15, (spread(rng, 0.1, 0.6), spread(rng, 0.1, 1)), (0.2j, spread(rng, 0.02, 0.5)))
    return LayeredScene(size, layers, pan, turn, light)
