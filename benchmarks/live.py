"""Times the 1280×720 paths from a file's bytes to finished frames. The simulator's own cost is not counted."""

import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from rich.console import Console
from rich.table import Table

from capture_app.keyframes.maker import Keyframe, KeyframeMaker
from capture_app.pipeline import Pipeline
from capture_app.reconstruction.live import Live
from capture_app.reconstruction.offline import reconstruct
from capture_app.reconstruction.runtime import Model
from capture_app.sources import Source
from capture_app.survey import Survey
from capture_app.warm_up import warm_up
from drivers.events.batch import Size
from drivers.sim.scene import Scene, Stage, Sway, open_scene
from drivers.sim.shoot import iris_curve, shoot, write_raw

SIZE = Size(1280, 720)
FPS = 30
OPENINGS = [0.4, 5.66]
SECONDS = 6.0


def scenes() -> dict[str, Scene]:
    backdrop = open_scene("demo", Size(1600, 900)).render(0)
    pan = Sway(centre=(160, 90), reach=(150, 40), period=(12, 9))
    return {"moving objects": open_scene("demo", SIZE), "panning": Stage(SIZE, backdrop, pan=pan)}


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def time_live(source: Source, model: Model) -> dict[str, str]:
    live, pipeline = Live(model), Pipeline(source.size, FPS, KeyframeMaker(model.denoise))
    finished, keyframes = [], []
    start = previous = time.perf_counter()
    for item in pipeline.run(source.batches()):
        finished += [time.perf_counter() for _ in live.feed(item)]
        if isinstance(item, Keyframe):
            keyframes.append(time.perf_counter() - previous)
        previous = time.perf_counter()
    return {
        "Bytes to live frames, openings included": f"{len(finished) / (previous - start):.1f} frames/s",
        "One live frame, median": f"{1000 * np.median(np.diff(finished)):.1f} ms",
        "Making a keyframe": f"{1000 * np.median(keyframes):.0f} ms",
    }


def measure(path: Path, model: Model) -> dict[str, str]:
    source = Source(path)
    survey = Survey(source)
    seconds = timed(survey.run)
    live = timed(lambda: reconstruct(source, path.with_suffix(".mp4"), model, FPS, live=True, overwrite=True))
    full = timed(lambda: reconstruct(source, path.with_suffix(".mp4"), model, FPS, overwrite=True))
    return {
        "Events": f"{survey.events / 1e6:.0f} M",
        "Bytes to phases": f"{survey.events / seconds / 1e6:.0f} Mev/s",
        **time_live(source, model),
        "`reconstruct --mode live` to MP4": f"{live / SECONDS:.2f}× the clip",
        "`reconstruct --mode full` to MP4": f"{full / SECONDS:.2f}× the clip",
    }


def main() -> None:
    warm_up(print)
    model, results = Model(), {}
    with TemporaryDirectory() as scratch:
        for name, scene in scenes().items():
            path = write_raw(Path(scratch) / "take.raw", SIZE, shoot(SIZE, scene, iris_curve(OPENINGS), SECONDS))
            results[name] = measure(path, model)
    table = Table(f"{SIZE}, {SECONDS:g} s, ONNX on {model.provider}", *results)
    for row in next(iter(results.values())):
        table.add_row(row, *(figures[row] for figures in results.values()))
    Console().print(table)


if __name__ == "__main__":
    main()
