"""Scores self-calibration against keeping each opening's first guess at the thresholds, on random simulated shots.

python -m benchmarks.self_calibration [--shots N] [--seed N]
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
import typer

from benchmarks.quality import FPS, score, unseen_photos
from capture_app.analysis.keyframes.contrast_thresholds import FIRST_GUESS, ContrastThresholds
from capture_app.analysis.keyframes.event_counts import EventCountImage
from capture_app.analysis.keyframes.maker import KeyframeMaker
from capture_app.analysis.pipeline import AperturePipeline
from capture_app.analysis.sensor_model import ThresholdEstimator
from capture_app.reconstruction.frame import Frame
from capture_app.reconstruction.method import Method, load_method
from capture_app.reconstruction.render import frames_of
from drivers.formats.events import Size
from drivers.sim.scene import Scene
from models.training.scenes import RandomShot, random_shot

SIZE = Size(160, 120)
KINDS = ("objects", "pan", "objects return", "pan returns")


@dataclass(frozen=True)
class Returning:
    """Sways to and fro in each hold, and rests where it began from before the closing until after the opening."""

    scene: Scene
    start: float
    period: float
    sways: int

    def render(self, t: float) -> np.ndarray:
        share = min((t - self.start) % self.period / (0.7 * self.period), 1)
        return self.scene.render(self.period / (2 * self.sways) * np.sin(np.pi * self.sways * share))


class _FirstGuess(ThresholdEstimator):
    def watch(self, motion: EventCountImage, t_us: int) -> ContrastThresholds:
        return self.estimate.thresholds

    def suggest(self, suggested: ContrastThresholds) -> None:
        self.estimate = FIRST_GUESS._replace(thresholds=suggested)

    def compare(self, start: np.ndarray, end: np.ndarray, motion: EventCountImage) -> None:
        guess = self.estimate
        super().compare(start, end, motion)  # For the pixels' imbalance.
        self.estimate = guess


def shots(count: int, seed: int, holds: Sequence[float] = (1.5, 3)) -> Iterator[tuple[str, RandomShot]]:
    photos = unseen_photos()
    for number in range(count):
        rng, kind = np.random.default_rng([seed, number]), KINDS[number % len(KINDS)]
        shot = random_shot(photos, SIZE, rng, cycles=2, hold=rng.choice(holds), panning="pan" in kind)
        if "return" in kind:
            start, period = shot.openings[0] + shot.ramp + 0.1, shot.openings[1] - shot.openings[0]
            shot = replace(shot, scene=Returning(shot.scene, start, period, int(rng.integers(1, 6))))
        yield kind, shot


def gains(model: Method, shot: RandomShot) -> np.ndarray:
    """In PSNR, for `live` and for `full`."""
    packets, scores = list(shot.film(SIZE, np.random.default_rng(0))), []
    for estimator in _FirstGuess(), ThresholdEstimator():
        maker = KeyframeMaker(model.denoise)
        maker.threshold_estimator = estimator
        items = list(AperturePipeline(SIZE, FPS, maker).run(packets))
        results = (frames_of(items, model, live) for live in (True, False))
        scores.append([score(dict(one for one in made if isinstance(one, Frame)), shot)[0] for made in results])
    return np.subtract(scores[1], scores[0])


def main(count: Annotated[int, typer.Option("--shots")] = 40, seed: int = 3) -> None:
    model, found = load_method(), defaultdict(list)
    for kind, shot in shots(count, seed):
        found[kind].append(gains(model, shot))
    for kind, rows in found.items():
        for mode, own in zip(("live", "full"), np.transpose(rows), strict=True):
            print(f"{kind}, {mode}: mean {own.mean():+.2f} dB, worst {own.min():+.2f}, {sum(own < -0.3)} below -0.3")


if __name__ == "__main__":
    typer.run(main)
