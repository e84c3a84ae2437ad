"""Scores a model on varied simulated rigs, filming photos that no model was trained on.

python -m benchmarks.quality [MODEL]
"""

import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import skimage
from rich.console import Console
from rich.table import Table
from skimage.metrics import structural_similarity

from capture_app.processing.keyframes.maker import Keyframe, KeyframeMaker
from capture_app.processing.pipeline import AperturePipeline, FrameRequest, PipelineItem
from capture_app.reconstruction.channels import PassStart
from capture_app.reconstruction.frame import Frame, to_grey
from capture_app.reconstruction.integrator import EventIntegrator
from capture_app.reconstruction.offline import frames_of
from capture_app.reconstruction.runtime import Model
from drivers.formats.events import Size
from drivers.sim.scene import GAMMA, read_picture
from models.training.scenes import RandomShot, random_shot

SIZE = Size(256, 192)
FPS = 25
PHOTOS = ("camera.png", "coffee.png", "chelsea.png", "motorcycle_left.png", "rocket.jpg", "brick.png")
KINDS: dict[str, tuple[int, dict[str, Any]]] = {  # How many shots, and what is not left to chance.
    "still camera": (10, {"cycles": 3, "hold": 1.5, "panning": False}),
    "panning": (5, {"cycles": 3, "hold": 1.5, "panning": True}),
    "5 s hold": (18, {"cycles": 2, "hold": 5, "panning": False}),
    "5 s hold, panning": (8, {"cycles": 2, "hold": 5, "panning": True}),
    "TRAIL filter": (3, {"cycles": 3, "hold": 1.5, "filtered": True}),
}


def physical_estimate(items: Iterable[PipelineItem]) -> Iterator[Frame]:
    estimate = None
    for item in items:
        if isinstance(item, Keyframe):
            estimate = EventIntegrator(start := PassStart.after(item), start.picture, 1)
        elif estimate and isinstance(item, FrameRequest):
            yield Frame(item.t_us, to_grey(estimate.update(item.t_us, item.thresholds)[0]))
        elif estimate and not isinstance(item, FrameRequest):
            estimate.count_image.add(item)


def score(frames: dict[int, np.ndarray], shot: RandomShot) -> list[float]:
    """While the iris is open, after one tone curve for the clip.

    Returns PSNR, PSNR where something moves, SSIM, and PSNR in a hold's last second less that in its first.
    """
    seconds = np.array([t for t in frames if shot.iris(t / 1e6 - 0.04) == shot.iris(t / 1e6) == shot.iris(0)]) / 1e6
    seconds = seconds[seconds < shot.openings[-1]][::2]
    pictures = np.array([frames[round(t * 1e6)] for t in seconds])
    truth = np.array([np.minimum(shot.scene.render(t), 1) ** (1 / GAMMA) for t in seconds])
    ranks = np.linspace(0, 1, 65)
    pictures = np.interp(pictures, np.quantile(pictures[::3], ranks), np.quantile(truth[::3], ranks))
    errors, moving = (pictures - truth) ** 2, np.abs(truth - np.median(truth, axis=0)) > 0.06
    similarity = [structural_similarity(*pair, data_range=1) for pair in zip(pictures[::5], truth[::5], strict=True)]
    held = (seconds - seconds[0]) % (shot.openings[1] - shot.openings[0])
    whole, moved, first, last = (
        -10 * np.log10(errors[part].mean()) for part in (..., moving, held < 1, held > held.max() - 1)
    )
    return [whole, moved, float(np.mean(similarity)), last - first]


def main(model_name: str = "compact") -> None:
    model = Model(model_name)
    pictures = (read_picture(Path(skimage.__file__).with_name("data") / name) for name in PHOTOS)
    photos = [picture for picture in pictures if picture is not None]
    table = Table("Mean (worst)", "Method", "PSNR", "Moving", "SSIM", "Last second")
    for kind, (name, (count, fixed)) in enumerate(KINDS.items()):
        scores = defaultdict(list)
        for seed in range(count):
            rng = np.random.default_rng([1, kind, seed])
            shot = random_shot(photos, SIZE, rng, **fixed)
            packets = list(shot.film(SIZE, rng))
            makers = KeyframeMaker(), KeyframeMaker(model.denoise)
            plain, denoised = (list(AperturePipeline(SIZE, FPS, maker).run(packets)) for maker in makers)
            methods = {
                "no network": physical_estimate(plain),
                "denoiser only": physical_estimate(denoised),
                "live": frames_of(denoised, model, live=True),
                "full": frames_of(denoised, model, live=False),
            }
            for method, results in methods.items():
                scores[method].append(score(dict(result for result in results if isinstance(result, Frame)), shot))
        for method, rows in scores.items():
            columns = zip(np.mean(rows, axis=0), np.min(rows, axis=0), strict=True)
            table.add_row(f"{name} ({count})", method, *(f"{mean:.2f} ({worst:.2f})" for mean, worst in columns))
    Console(width=120).print(table)


if __name__ == "__main__":
    main(*sys.argv[1:])
