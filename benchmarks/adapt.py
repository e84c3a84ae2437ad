"""Adapts the built-in model to ten takes from a rig unlike the training ones, and scores it on other scenes.

python -m benchmarks.adapt [--rig NAME] [--steps N]
"""

import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import typer

from benchmarks.quality import scores_of, unseen_photos
from capture_app.reconstruction.method import load_method
from drivers.formats.events import Size
from drivers.sim.optics import Optics
from drivers.sim.sensor import SensorModel
from drivers.sim.shoot import write_raw
from models.training.adapt import adapt
from models.training.scenes import RandomShot, random_shot

SIZE = Size(160, 128)
TAKES, TESTS = 10, 6
RIGS = {
    "noisy": SensorModel(noise_hz=6, noise_on_share=0.6, dark_noise_hz=0.2, leak_hz=1.0),
    # Its keyframes are poor too, so they are no truth to learn from.
    "broken": SensorModel(
        noise_hz=6, noise_on_share=0.85, leak_hz=1.5, drop_share=0.45, refractory_us=3000, mismatch=0.1
    ),
}


def main(rig: str = "noisy", steps: int = 600) -> None:
    photos, rng = unseen_photos(), np.random.default_rng(0)

    def shot(number: int) -> RandomShot:
        drawn = random_shot(photos, SIZE, rng, cycles=2, hold=2, panning=number % 2 == 0)
        return replace(drawn, sensor=RIGS[rig], optics=Optics(light=2, asymmetry=0))

    with TemporaryDirectory() as scratch:
        takes = [write_raw(Path(scratch) / f"{take}.raw", SIZE, shot(take).film(SIZE, rng)) for take in range(TAKES)]
        started = time.monotonic()
        result = adapt(takes, bundle := Path(scratch) / "bundle", "compact", steps, 0, lambda steps, _: steps)
        print(f"{result.trained_cycles} cycles in {time.monotonic() - started:.0f} s: closure {result.gain:+.2f} dB")
        models, scores = [load_method(), load_method(str(bundle))], []
        for test in map(shot, range(TESTS)):
            packets = list(test.film(SIZE, rng))
            scores.append([[row[:3] for row in scores_of(model, test, packets, SIZE).values()] for model in models])
    for name, (live, full) in zip(("Before", "After"), np.mean(scores, axis=0).round(2), strict=True):
        print(f"{name}: live {live}, full {full}")


if __name__ == "__main__":
    typer.run(main)
