"""Random scenes and rigs for training."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from string import ascii_letters, digits

import cv2
import numpy as np

from drivers.errors import UserError
from drivers.formats.events import EventPacket, Size
from drivers.sim.optics import Optics
from drivers.sim.scene import GAMMA, Scene, Sprite, Stage, Sway, read_picture
from drivers.sim.sensor import Sensor, SensorModel
from drivers.sim.shoot import iris_curve, shoot

SIZE = Size(128, 128)

_PHOTO_SIDE = 1400


@dataclass(frozen=True)
class RandomShot:
    scene: Scene
    iris: Callable[[float], float]
    openings: list[float]
    ramp: float
    seconds: float
    sensor: SensorModel
    optics: Optics

    def log_intensity(self, t_us: float) -> np.ndarray:
        """With the iris open."""
        return np.log(self.scene.render(t_us / 1e6) * self.optics.light + self.sensor.dark_current)

    def film(
        self, size: Size, rng: np.random.Generator, watch: Callable[[int, Sensor], None] | None = None
    ) -> Iterator[EventPacket]:
        seed = int(rng.integers(1 << 31))
        return shoot(size, self.scene, self.iris, self.seconds, self.sensor, self.optics, seed, watch)


def load_photos(folder: Path) -> list[np.ndarray]:
    pictures = (read_picture(path) for path in sorted(folder.glob("*")) if path.is_file())
    photos = [picture for picture in pictures if picture is not None and min(picture.shape) >= 64]
    if not photos:
        raise UserError(f"There are no photos in {folder}. Give a folder of JPEG or PNG files.")
    scales = (min(_PHOTO_SIDE / max(photo.shape), 1.0) for photo in photos)
    return [
        cv2.resize(photo, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        for photo, scale in zip(photos, scales, strict=True)
    ]


def spread(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _photo_crop(photos: Sequence[np.ndarray], size: Size, rng: np.random.Generator) -> np.ndarray:
    photo = photos[int(rng.integers(len(photos)))]
    largest = min(photo.shape[0] / size.height, photo.shape[1] / size.width)
    scale = spread(rng, min(1.0, largest), largest)
    width, height = int(size.width * scale), int(size.height * scale)
    left, top = rng.integers(photo.shape[1] - width + 1), rng.integers(photo.shape[0] - height + 1)
    crop = cv2.resize(photo[top : top + height, left : left + width], size, interpolation=cv2.INTER_AREA)
    return crop[:, :: rng.choice([-1, 1])] / np.quantile(crop, 0.98)


def random_outline(size: Size, rng: np.random.Generator, radius: float, centre: np.ndarray) -> np.ndarray:
    """Returns the opacity of a random polygon or ellipse."""
    corners = rng.choice([3, 4, 4, 5, 7, 40, 40])
    angles = np.linspace(0, 2 * np.pi, corners, endpoint=False)
    points = (np.cos(angles) + 1j * rng.uniform(0.4, 1) * np.sin(angles)) * np.exp(2j * np.pi * rng.random()) * radius
    polygon = np.round((np.stack([points.real, points.imag], axis=1) + centre) * 16).astype(np.int32)
    mask = cv2.fillPoly(np.zeros(size.shape, np.uint8), [polygon], (255,), cv2.LINE_AA, shift=4)
    return mask.astype(np.float32) / 255


def _lettering(size: Size, rng: np.random.Generator) -> np.ndarray:
    mask, scale = np.zeros(size.shape, np.uint8), spread(rng, 0.25, 0.9)
    for line in range(rng.integers(1, 6)):
        text = "".join(rng.choice(list(ascii_letters + digits + "    "), rng.integers(4, 20)))
        origin = int(size.width * 0.1), int(size.height * 0.3 + line * 36 * scale)
        cv2.putText(mask, text, origin, int(rng.integers(3)), scale, (255,), 1, cv2.LINE_AA)
    return mask.astype(np.float32) / 255


def random_texture(photos: Sequence[np.ndarray], size: Size, rng: np.random.Generator) -> np.ndarray:
    """A collage: photos alone have too few sharp edges, flat areas, deep shadows and letters."""
    picture = _photo_crop(photos, size, rng) ** rng.uniform(0.7, 1.4)
    for _ in range(rng.choice([0, 0, 2, 5, 12])):
        mask = random_outline(size, rng, spread(rng, 0.04, 0.45) * max(size), rng.random(2) * size)
        patch = _photo_crop(photos, size, rng) ** rng.choice([0.0, 0.2, 1.0, 1.0])
        picture += mask * (patch * rng.uniform(0.05, 1) ** GAMMA - picture)
    if rng.random() < 0.25:  # So dark that it stays silent in an opening.
        mask = random_outline(size, rng, spread(rng, 0.15, 0.45) * max(size), rng.random(2) * size)
        picture *= 1 - mask * rng.uniform(0.97, 1)
    if rng.random() < 0.35:
        picture += _lettering(size, rng) * (rng.choice([0.02, 0.2, 0.9]) - picture)
    if rng.random() < 0.3:
        picture = cv2.GaussianBlur(picture, (0, 0), rng.uniform(0.4, 1.0))
    return (np.clip(picture, 0, 1.5) + spread(rng, 0.001, 0.02)).astype(np.float32)


def _sway(rng: np.random.Generator, centre: np.ndarray, reach: np.ndarray, speed: float) -> Sway:
    period = 2 * np.pi * np.maximum(reach, 1) / (speed * rng.uniform(0.3, 1, 2))
    return Sway(*((float(a), float(b)) for a, b in (centre, reach, period, rng.uniform(0, 2 * np.pi, 2))))


def random_stage(photos: Sequence[np.ndarray], size: Size, rng: np.random.Generator, panning: bool) -> Stage:
    sprites = []
    for _ in range(rng.integers(1, 4)):
        side = round(spread(rng, 0.14, 0.9) * min(size))
        box = Size(side, side)
        opacity = random_outline(box, rng, side / 2 - 2, np.full(2, side / 2))
        path = _sway(
            rng, rng.uniform(0.2, 0.8, 2) * size - side / 2, rng.uniform(0.1, 0.7, 2) * size, spread(rng, 20, 400)
        )
        sprites.append(Sprite(random_texture(photos, box, rng) * np.float32(spread(rng, 0.3, 2)), opacity, path))
    if not panning:
        return Stage(size, random_texture(photos, size, rng), sprites)
    reach = np.round(rng.uniform(0.3, 1, 2) * spread(rng, 3, 90))
    backdrop = random_texture(photos, Size(*(np.add(size, 2 * reach + 4).astype(int).tolist())), rng)
    return Stage(size, backdrop, sprites, _sway(rng, reach + 1, reach, spread(rng, 4, 90)))


def random_shot(
    photos: Sequence[np.ndarray],
    size: Size,
    rng: np.random.Generator,
    cycles: int = 1,
    filtered: bool = False,
    hold: float | None = None,
    panning: bool | None = None,
) -> RandomShot:
    """`filtered` turns the TRAIL filter on. What is None is left to chance."""
    on_threshold = spread(rng, 0.16, 0.42)
    sensor = SensorModel(
        on_threshold=on_threshold,
        off_threshold=on_threshold * spread(rng, 0.75, 1.35),
        mismatch=spread(rng, 0.03, 0.15),
        jitter=spread(rng, 0.02, 0.12),
        lag=spread(rng, 1e-4, 3e-3),
        dark_current=spread(rng, 1e-4, 5e-3),
        lowpass=rng.random() < 0.5,
        refractory_us=spread(rng, 10, 600),
        trail_us=100_000 * filtered,
        noise_hz=spread(rng, 0.01, 0.4),
        dark_noise_hz=spread(rng, 0.05, 0.8),
        noise_on_share=rng.uniform(0.45, 0.8),
        hot_share=spread(rng, 3e-5, 1e-3),
        hot_hz=spread(rng, 20, 400),
        readout_hz=spread(rng, 150, 3000),
    )
    leak = spread(rng, 1e-4, 5e-3) if rng.random() < 0.25 else 0.0
    optics = Optics(light=spread(rng, 0.4, 2), exponent=rng.uniform(1, 2.3), asymmetry=0.0, leak=leak)
    ramp, dwell = spread(rng, 0.08, 0.22), rng.choice([0, 0.005, 0.02, 0.08])
    period = (hold or rng.choice([1.0, 1.5, 2.5, 5.0], p=[0.25, 0.35, 0.2, 0.2])) + 2 * ramp + dwell
    openings = [0.3 + ramp + dwell + cycle * period for cycle in range(cycles + 1)]
    iris = iris_curve(openings, ramp, dwell, ease=rng.choice([0.0, rng.random()]))
    stage = random_stage(photos, size, rng, rng.random() < 0.25 if panning is None else panning)
    return RandomShot(stage, iris, openings, ramp, openings[-1] + ramp + 0.3, sensor, optics)
