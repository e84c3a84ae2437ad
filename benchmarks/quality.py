"""Scores a model on random simulated rigs, filming photos that no model was trained on.

python -m benchmarks.quality [MODEL]
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import skimage
from rich.console import Console
from rich.table import Table
from skimage.metrics import structural_similarity

from capture_app.keyframes.maker import Keyframe, KeyframeMaker
from capture_app.pipeline import Instant, Item, Pipeline
from capture_app.reconstruction.live import Frame, to_grey
from capture_app.reconstruction.offline import frames_of
from capture_app.reconstruction.planes import Estimate, Start
from capture_app.reconstruction.runtime import Model
from drivers.events.batch import Size
from drivers.sim.scene import GAMMA, read_picture
from drivers.sim.shoot import shoot
from models.scenes import Shot, random_shot

SIZE = Size(256, 192)
FPS = 25
SHOTS = 16
PHOTOS = ("camera.png", "coffee.png", "chelsea.png", "motorcycle_left.png", "rocket.jpg", "brick.png")


def physical_estimate(items: list[Item]) -> Iterator[Frame]:
    estimate = None
    for item in items:
        if isinstance(item, Keyframe):
            estimate = Estimate(Start.after(item), 1)
        elif estimate and isinstance(item, Instant):
            yield Frame(item.t_us, to_grey(estimate.planes()[0]))
        elif estimate and not isinstance(item, Instant):
            estimate.tally.add(item)


def score(frames: dict[int, np.ndarray], shot: Shot) -> tuple[float, float, float]:
    """PSNR, PSNR where something moves, and SSIM, while the iris is open, after one tone curve for the clip."""
    wide = shot.iris(0)
    times = [
        t for t in frames if t < shot.openings[-1] * 1e6 and shot.iris(t / 1e6 - 0.04) == shot.iris(t / 1e6) == wide
    ]
    pictures = np.array([frames[t] for t in times])
    truth = np.array([np.minimum(shot.scene.render(t / 1e6), 1) ** (1 / GAMMA) for t in times])
    ranks = np.linspace(0, 1, 65)
    pictures = np.interp(pictures, np.quantile(pictures[::3], ranks), np.quantile(truth[::3], ranks))
    errors, moving = (pictures - truth) ** 2, np.abs(truth - np.median(truth, axis=0)) > 0.06
    similarity = [structural_similarity(*pair, data_range=1) for pair in zip(pictures[::5], truth[::5], strict=True)]
    moving_error = errors[moving].mean() if moving.any() else np.nan
    return -10 * np.log10(errors.mean()), -10 * np.log10(moving_error), float(np.mean(similarity))


def main(model_name: str = "compact") -> None:
    model = Model(model_name)
    pictures = (read_picture(Path(skimage.__file__).with_name("data") / name) for name in PHOTOS)
    photos = [picture for picture in pictures if picture is not None]
    scores: dict[str, list[tuple[float, float, float]]] = {}
    for seed in range(SHOTS):
        shot = random_shot(photos, SIZE, np.random.default_rng([1, seed]), cycles=3)
        batches = list(shoot(SIZE, shot.scene, shot.iris, shot.seconds, shot.sensor, shot.optics, seed))
        plain, denoised = (
            list(Pipeline(SIZE, FPS, maker).run(batches)) for maker in (KeyframeMaker(), KeyframeMaker(model.denoise))
        )
        methods = {
            "no network": physical_estimate(plain),
            "live": frames_of(denoised, model, live=True),
            "full": frames_of(denoised, model, live=False),
        }
        for name, results in methods.items():
            frames = dict(result for result in results if isinstance(result, Frame))
            scores.setdefault(name, []).append(score(frames, shot))
    table = Table(f"Mean (worst) of {SHOTS} shots", "PSNR", "moving", "SSIM")
    for name, rows in scores.items():
        table.add_row(
            name, *(f"{np.nanmean(column):.2f} ({np.nanmin(column):.2f})" for column in zip(*rows, strict=True))
        )
    Console().print(table)


if __name__ == "__main__":
    main(*sys.argv[1:])
