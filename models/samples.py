"""Training samples: random shots, put through the application's own pipeline."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from capture_app.keyframes.evidence import medians_by
from capture_app.keyframes.maker import Denoiser, Keyframe, KeyframeMaker, undenoised
from capture_app.keyframes.tone import Tone
from capture_app.pipeline import Instant, Item, Pipeline
from capture_app.reconstruction.planes import Estimate
from drivers.events.batch import Events, Size
from drivers.sim.scene import GAMMA
from drivers.sim.shoot import shoot
from models.compact import MULTIPLE
from models.scenes import Shot, random_shot

SIZE = Size(128, 128)

_RUNS, _RUN_FRAMES = 4, 2  # A window is sampled as short runs of frames, spread over its whole length.


@dataclass(frozen=True)
class Direction:
    planes: np.ndarray  # By frame, in the order that the pass meets them.
    truth: np.ndarray
    keyframe: np.ndarray


@dataclass(frozen=True)
class Window:
    forward: Direction
    backward: Direction
    time: np.ndarray  # Of each forward frame, as a share of the window.


class _Truth:
    """The scene in the levels of one keyframe, which has its own scale and a floor where pixels stay silent."""

    def __init__(self, shot: Shot, t_us: int, levels: np.ndarray) -> None:
        self._shot, self._floor = shot, levels.min()
        true, measured = medians_by(self._log(t_us).ravel(), levels.ravel())
        lit = measured > self._floor + 0.3
        true, measured = (true[lit], measured[lit]) if lit.sum() >= 6 else (true, measured)
        self._span = true[0], true[-1]
        wide = true[-1] - true[0] > 1.5
        self._excess = np.polynomial.Polynomial.fit(true, measured - true, 2 * wide, domain=[-8, 1])

    def levels(self, t_us: int) -> np.ndarray:
        true = self._log(t_us)
        return np.maximum(true + self._excess(np.clip(true, *self._span)), self._floor)

    def _log(self, t_us: int) -> np.ndarray:
        return np.log(self._shot.scene.render(t_us / 1e6))


def _film(shot: Shot, denoise: Denoiser, rng: np.random.Generator) -> Iterator[Item]:
    pipeline = Pipeline(SIZE, rng.choice([15, 25, 25, 30, 30, 60]), KeyframeMaker(denoise))
    seed = int(rng.integers(1 << 31))
    return pipeline.run(shoot(SIZE, shot.scene, shot.iris, shot.seconds, shot.sensor, shot.optics, seed))


def opening_sample(photos: Sequence[np.ndarray], rng: np.random.Generator) -> np.ndarray | None:
    """Returns the evidence's planes, then the two true levels, then how much an error in each would show."""
    seen = []

    def keep(planes: np.ndarray) -> np.ndarray:
        seen.append(planes)
        return undenoised(planes)

    shot = random_shot(photos, SIZE, rng, cycles=0)
    keyframe = next((item for item in _film(shot, keep, rng) if isinstance(item, Keyframe)), None)
    if keyframe is None:
        return None
    truth = _Truth(shot, keyframe.t_us - round(0.6e6 * shot.ramp), keyframe.levels)
    levels = np.stack([truth.levels(keyframe.t_us), truth.levels(keyframe.blind_since_us)])
    visibility = 0.2 + np.minimum(np.exp((levels - np.quantile(levels, 0.99)) / GAMMA), 1)
    return np.concatenate([seen[0], levels, visibility]).astype(np.float16)


def window_sample(photos: Sequence[np.ndarray], denoise: Denoiser, rng: np.random.Generator) -> Window | None:
    shot = random_shot(photos, SIZE, rng)
    keyframes: list[Keyframe] = []
    times: list[int] = []
    slices: list[list[Events]] = [[]]  # The events before each frame, and after the last.
    for item in _film(shot, denoise, rng):
        if isinstance(item, Keyframe):
            keyframes.append(item)
        elif len(keyframes) == 1 and isinstance(item, Instant):
            times.append(item.t_us)
            slices.append([])
        elif len(keyframes) == 1 and isinstance(item, Events):
            slices[-1].append(item)
    if len(keyframes) != 2:
        return None
    first, last = keyframes
    count = sum(t_us <= last.blind_since_us for t_us in times)
    if count < _RUNS * _RUN_FRAMES:
        return None
    starts = _RUN_FRAMES * np.sort(rng.choice(count // _RUN_FRAMES, _RUNS, replace=False))
    chosen = (starts[:, None] + np.arange(_RUN_FRAMES)).ravel().tolist()
    thresholds = keyframes[rng.integers(2)].thresholds  # Live has only the first's; the full result has the last's.

    def run(levels: np.ndarray, t_us: int, tone: Tone, backward: bool) -> Direction:
        estimate, truth = Estimate(levels, tone, thresholds, MULTIPLE, backward), _Truth(shot, t_us, levels)
        planes, pictures = [], []
        for frame in range(len(times))[:: -1 if backward else 1]:
            for events in slices[frame + backward]:
                estimate.tally.add(events)
            current = estimate.planes()
            if frame in chosen:
                planes.append(current.astype(np.float16))
                pictures.append(tone(truth.levels(times[frame]))[None].astype(np.float16))
        return Direction(np.stack(planes), np.stack(pictures), estimate.keyframe[None].astype(np.float16))

    return Window(
        run(first.levels, first.t_us, first.tone, backward=False),
        run(last.levels_before, last.blind_since_us, last.tone, backward=True),
        (np.array(times)[chosen] - first.t_us) / (last.blind_since_us - first.t_us),
    )
