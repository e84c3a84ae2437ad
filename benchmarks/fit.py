"""Scores the training-free fit on a simulated DAVIS: 5 s of 346×260, with blurry frames and noisy events.

python -m benchmarks.fit
"""

import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import skimage
from rich.console import Console
from rich.table import Table

from benchmarks.davis import SimulatedDavis
from benchmarks.memory import peak_bytes
from capture_app.analysis.keyframes.gamma import DARK
from capture_app.analysis.pipeline import frame_times
from capture_app.reconstruction.frame import to_grey
from drivers.formats.events import Size
from drivers.sim.scene import open_scene
from drivers.sim.sensor import SensorModel
from models.fit.fitting import Fit, Variant
from models.fit.stretches import Stretch, frame_stretches

SIZE, SECONDS, FPS = Size(346, 260), 5.0, 12
SENSOR = SensorModel(on_threshold=0.22, off_threshold=0.28, lag=1e-4, dark_current=0.01)
EXPOSURES_US = 100_000, 2000


def psnr(frames: dict[int, np.ndarray], davis: SimulatedDavis, exposure_us: int) -> float:
    inside = [t_us for t_us in frames if 120_000 < t_us < davis.frame_times[-1]]
    errors = [
        np.mean((frames[t] / 255 - davis.expose(t - exposure_us // 2, t + exposure_us // 2)) ** 2) for t in inside
    ]
    return float(-10 * np.log10(np.mean(errors)))


def double_integration(davis: SimulatedDavis, threshold: float) -> dict[int, np.ndarray]:
    """Each frame comes from the nearest blurry one, by the event-based double integral."""
    events, frames = davis.events, {}
    pictures, (width, height) = list(davis.pictures()), davis.size

    def net(start_us: int, end_us: int) -> np.ndarray:
        some = events.split(min(start_us, end_us))[1].split(max(start_us, end_us))[0]
        sums = np.bincount(some.y.astype(int) * width + some.x, 2.0 * some.p - 1, width * height)
        return np.sign(end_us - start_us) * sums.reshape(height, width)

    for t_us in frame_times(FPS, davis.frame_times[0], davis.frame_times[-1]):
        nearest = int(np.abs(np.subtract(davis.frame_times, t_us)).argmin())
        steps = np.linspace(*davis.exposures[nearest], 41)[1::2].astype(int)
        counts = np.cumsum([net(*pair) for pair in zip([t_us, *steps], steps, strict=False)], axis=0)
        blur = np.exp(threshold * counts).mean(axis=0)
        frames[t_us] = to_grey((pictures[nearest] / 255 + SENSOR.dark_current) / blur - SENSOR.dark_current)
    return frames


def main() -> None:
    backdrop = str(Path(skimage.__file__).with_name("data") / "motorcycle_left.png")
    davis = SimulatedDavis(SIZE, open_scene(backdrop, SIZE, pace=2.1), SECONDS, SENSOR)

    def stretches(fps: float, exposure_us: int) -> Iterator[Stretch]:
        return frame_stretches(davis, davis.pictures(), 1, fps, exposure_us, lambda _: None)

    title = f"{len(davis.events):,} events; ON, OFF: {SENSOR.on_threshold}, {SENSOR.off_threshold}"
    table = Table("Method", "dB at 0.1 s", "dB at 0.002 s", "ON", "OFF", "Seconds", title=title)
    variants = {
        "Fit": Variant(),
        "No confidences": Variant(confident=True),
        "Linear interpolation": Variant(linear=True),
    }
    for name, variant in variants.items():
        started, seconds, fit, scores = time.perf_counter(), 0.0, Fit(DARK, variant), []
        fit.learn_sensor(stretches(FPS, 0), lambda _: None)
        for exposure_us in EXPOSURES_US:
            frames = (
                frame for part in stretches(FPS, exposure_us) for frame in fit.frames(part, exposure_us, lambda _: None)
            )
            scores.append(dict(frames))
            seconds = seconds or time.perf_counter() - started
        figures = [psnr(frames, davis, exposure_us) for frames, exposure_us in zip(scores, EXPOSURES_US, strict=True)]
        off, on = fit.sensor.thresholds.tolist()
        table.add_row(name, *(f"{figure:.2f}" for figure in figures), f"{on:.3f}", f"{off:.3f}", f"{seconds:.0f}")
    best, threshold = max((psnr(double_integration(davis, c), davis, 2000), c) for c in (0.19, 0.22, 0.25, 0.28))
    table.add_row("Double integration, best threshold", "", f"{best:.2f}", f"{threshold}", f"{threshold}", "")
    Console().print(table, f"Peak memory {peak_bytes() / 1e9:.2f} GB")


if __name__ == "__main__":
    main()
