"""How well the closure score ranks simulated cycles by their true error.

python -m benchmarks.closure [SHOTS [WIDTH HEIGHT]]
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import skimage

from capture_app.analysis.keyframes.maker import KeyframeMaker
from capture_app.analysis.pipeline import AperturePipeline
from capture_app.quality.closure import MAX_PIXELS, closures
from capture_app.reconstruction.frame import Frame
from capture_app.reconstruction.method import Method, load_method
from capture_app.reconstruction.render import frames_of
from drivers.formats.events import Size
from drivers.sim.scene import GAMMA, read_picture
from models.training.scenes import random_shot, spread

PHOTOS = ("camera.png", "coffee.png", "chelsea.png", "motorcycle_left.png", "rocket.jpg", "brick.png")
FPS = 25
HOLDS = 0.4, 5.0

_SETTLED_US, _END_US = 40_000, 160_000


class Row(NamedTuple):
    shot: int
    stored: float  # As a verdict has it.
    exact: float  # From every pixel.
    true_end: float
    true_hold: float


def scored_cycles(number: int, size: Size, photos: list[np.ndarray], model: Method) -> Iterator[Row]:
    """The true PSNRs are those of `live` after one tone curve for the clip, as in `benchmarks.quality`."""
    rng = np.random.default_rng([5, number])
    shot = random_shot(photos, size, rng, 2, number % 6 == 5, spread(rng, *HOLDS), number % 3 == 1)
    items = list(AperturePipeline(size, FPS, KeyframeMaker(model.denoise)).run(shot.film(size, rng)))
    stored = list(closures(items, model))
    holds = list(zip(stored, closures(items, model, size.pixels) if size.pixels > MAX_PIXELS else stored, strict=True))
    frames = [
        frame
        for frame in frames_of(items, model, live=True)
        if isinstance(frame, Frame) and any(one.start_us + _SETTLED_US <= frame.t_us < one.end_us for one, _ in holds)
    ][::2]
    if not frames:
        return
    times, pictures = np.array([frame.t_us for frame in frames]), np.array([frame.picture for frame in frames])
    truth = np.array([np.minimum(shot.scene.render(t_us / 1e6), 1) ** (1 / GAMMA) for t_us in times])
    ranks = np.linspace(0, 1, 65)
    toned = np.interp(np.arange(256), np.quantile(pictures[::3], ranks), np.quantile(truth[::3], ranks))
    errors = np.array([np.mean((toned[picture] - true) ** 2) for picture, true in zip(pictures, truth, strict=True)])
    for quick, exact in holds:
        parts = ((times >= start_us) & (times < exact.end_us) for start_us in (exact.end_us - _END_US, exact.start_us))
        yield Row(number, quick.db, exact.db, *(float(-10 * np.log10(errors[part].mean())) for part in parts))


def main(shots: int = 50, width: int = 128, height: int = 96) -> None:
    pictures = (read_picture(Path(skimage.__file__).with_name("data") / name) for name in PHOTOS)
    photos, model = [picture for picture in pictures if picture is not None], load_method(threads=1)
    rows = [row for number in range(shots) for row in scored_cycles(number, Size(width, height), photos, model)]
    _, stored, exact, true_end, true_hold = np.array(rows).T
    print(f"{len(rows)} cycles of {shots} shots, with closure scores from {stored.min():.1f} to {stored.max():.1f} dB.")
    against = {"true PSNR at the hold's end": true_end, "true PSNR of the hold": true_hold}
    if width * height > MAX_PIXELS:
        against["score from every pixel"] = exact
    for name, values in against.items():
        rank, offsets = np.corrcoef(stored.argsort().argsort(), values.argsort().argsort())[0, 1], stored - values
        print(f"Against the {name}: Spearman {rank:.2f}, {offsets.mean():+.1f} dB (deviation {offsets.std():.1f}).")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
