"""Scores models on varied simulated rigs, filming photos and videos that no model was trained on.

python -m benchmarks.quality [MODEL...] [--videos DIR] [--fps RATE]
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import skimage
import typer
from rich.console import Console
from rich.table import Table
from skimage.metrics import structural_similarity

from capture_app.analysis.keyframes.maker import KeyframeMaker
from capture_app.analysis.pipeline import AperturePipeline
from capture_app.reconstruction.frame import Frame
from capture_app.reconstruction.method import Method, load_method
from capture_app.reconstruction.render import frames_of
from drivers.formats.events import EventPacket, Size
from drivers.sim.scene import GAMMA, read_picture
from models.training.rigs import random_rig
from models.training.scenes import RandomShot, random_shot
from models.training.videos import Excerpt, load_videos

SIZE = Size(256, 192)
FPS = 25  # Four frames in five then lie between the steps.
_SHOTS_PER_VIDEO = 3
PHOTOS = ("camera.png", "coffee.png", "chelsea.png", "motorcycle_left.png", "rocket.jpg", "brick.png")
KINDS: dict[str, tuple[int, dict[str, Any]]] = {  # How many shots, and what is not left to chance.
    "still camera": (10, {"cycles": 3, "hold": 1.5, "panning": False}),
    "panning": (5, {"cycles": 3, "hold": 1.5, "panning": True}),
    "5 s hold": (18, {"cycles": 2, "hold": 5, "panning": False}),
    "5 s hold, panning": (8, {"cycles": 2, "hold": 5, "panning": True}),
    "TRAIL filter": (3, {"cycles": 3, "hold": 1.5, "filtered": True}),
}


def unseen_photos() -> list[np.ndarray]:
    pictures = (read_picture(Path(skimage.__file__).with_name("data") / name) for name in PHOTOS)
    return [picture for picture in pictures if picture is not None]


def shots(video_folder: Path | None) -> Iterator[tuple[str, RandomShot, np.random.Generator]]:
    photos, videos = unseen_photos(), load_videos(video_folder) if video_folder else []
    for kind, (name, (count, fixed)) in enumerate(KINDS.items()):
        for seed in range(count):
            rng = np.random.default_rng([1, kind, seed])
            yield name, random_shot(photos, SIZE, rng, **fixed), rng
    for seed in range(_SHOTS_PER_VIDEO * len(videos)):
        rng = np.random.default_rng([1, len(KINDS), seed])
        shot = random_rig(random_shot(photos, SIZE, rng, cycles=2, hold=1.5), rng)
        yield "filmed, wide rigs", replace(shot, scene=Excerpt(videos[seed % len(videos)], SIZE, rng, zoom=0)), rng


def scores_of(
    model: Method, shot: RandomShot, packets: list[EventPacket], size: Size = SIZE, fps: float = FPS
) -> dict[str, list[float]]:
    items = list(AperturePipeline(size, fps, KeyframeMaker(model.denoise)).run(packets))
    results = {mode: frames_of(items, model, live=mode == "live") for mode in ("live", "full")}
    return {mode: score(dict(one for one in made if isinstance(one, Frame)), shot) for mode, made in results.items()}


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


def main(
    names: Annotated[list[str] | None, typer.Argument()] = None, videos: Path | None = None, fps: float = FPS
) -> None:
    models, scores = {name: load_method(name) for name in names or ["compact"]}, defaultdict(list)
    for kind, shot, rng in shots(videos):
        packets = list(shot.film(SIZE, rng))
        for name, model in models.items():
            for mode, row in scores_of(model, shot, packets, fps=fps).items():
                scores[kind, name, mode].append(row)
    table = Table("Mean (worst)", "Model", "Mode", "PSNR", "Moving", "SSIM", "Last second")
    for (kind, *labels), rows in scores.items():
        columns = zip(np.mean(rows, axis=0), np.min(rows, axis=0), strict=True)
        table.add_row(f"{kind} ({len(rows)})", *labels, *(f"{mean:.2f} ({worst:.2f})" for mean, worst in columns))
    Console(width=160).print(table)


if __name__ == "__main__":
    typer.run(main)
