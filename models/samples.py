"""Training samples: random shots, put through the application's own pipeline."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from capture_app.keyframes.evidence import medians_by
from capture_app.keyframes.maker import Denoiser, Keyframe, KeyframeMaker, undenoised
from capture_app.pipeline import Instant, Item, Pipeline
from capture_app.reconstruction.planes import Estimate, Start
from drivers.events.batch import Events, Size
from drivers.sim.scene import GAMMA
from drivers.sim.sensor import Sensor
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
    """The scene in the levels of one keyframe, which has its own scale."""

    def __init__(self, shot: Shot, t_us: int, levels: np.ndarray, floor: float) -> None:
        """Levels near `floor` belong to pixels that stayed silent, and say nothing of the scale."""
        self._shot = shot
        true, measured = medians_by(np.log(self._intensity(t_us)).ravel(), levels.ravel())
        lit = measured > floor + 0.3
        true, measured = (true[lit], measured[lit]) if lit.sum() >= 6 else (true, measured)
        self._span = true[0], true[-1]
        wide = true[-1] - true[0] > 1.5
        self._excess = np.polynomial.Polynomial.fit(true, measured - true, 2 * wide, domain=[-8, 1])

    def levels(self, t_us: int) -> np.ndarray:
        return self.to_levels(self._intensity(t_us))

    def to_levels(self, intensity: np.ndarray) -> np.ndarray:
        true = np.log(intensity)
        return true + self._excess(np.clip(true, *self._span))

    def _intensity(self, t_us: int) -> np.ndarray:
        shot = self._shot
        return shot.scene.render(t_us / 1e6) * shot.optics.light + shot.sensor.dark_current


def _film(
    shot: Shot, denoise: Denoiser, rng: np.random.Generator, watch: Callable[[int, Sensor], None] | None = None
) -> Iterator[Item]:
    pipeline = Pipeline(SIZE, rng.choice([15, 25, 25, 30, 30, 60]), KeyframeMaker(denoise))
    seed = int(rng.integers(1 << 31))
    return pipeline.run(shoot(SIZE, shot.scene, shot.iris, shot.seconds, shot.sensor, shot.optics, seed, watch))


def opening_sample(photos: Sequence[np.ndarray], rng: np.random.Generator) -> np.ndarray | None:
    """Returns the evidence's PLANES, then its true RESULTS, then how much an error in each would show."""
    seen, settled = [], {}

    def keep(planes: np.ndarray) -> np.ndarray:
        seen.append(planes)
        return undenoised(planes)

    shot = random_shot(photos, SIZE, rng, cycles=0)
    items = _film(shot, keep, rng, lambda t_us, sensor: settled.update({t_us: sensor.settled_to}))
    keyframe = next((item for item in items if isinstance(item, Keyframe)), None)
    if keyframe is None or keyframe.t_us not in settled:
        return None
    truth = _Truth(shot, keyframe.t_us - round(0.6e6 * shot.ramp), keyframe.levels, keyframe.levels.min())
    # A filtered opening can seem over while the iris still moves. No event will tell of the rest, so it is left out.
    anchor = settled[keyframe.t_us] / shot.optics.gain(shot.iris(keyframe.t_us / 1e6), 1) * shot.optics.light
    levels = np.stack([truth.levels(keyframe.t_us), truth.to_levels(anchor), truth.levels(keyframe.blind_since_us)])
    visibility = 0.2 + np.minimum(np.exp((levels - np.quantile(levels, 0.99)) / GAMMA), 1)
    visibility[1:] = np.maximum(visibility[1:], 0.5)  # An error in the dark shows once something bright passes.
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
    thresholds = keyframes[int(rng.random() < 0.65)].thresholds  # Live has only the first's.
    photographed = rng.random() < 0.12  # As with keyframes from a DAVIS or from PNG files.

    def run(start: Start, t_us: int, backward: bool) -> Direction:
        truth = _Truth(shot, t_us, start.levels, -np.inf)
        if photographed:
            levels = truth.levels(t_us).astype(np.float32)
            start = start._replace(levels=levels, anchor=levels)
        estimate, tone = Estimate(start, MULTIPLE), start.tone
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
        run(Start.after(first, thresholds), first.t_us, backward=False),
        run(Start.before(last), last.blind_since_us, backward=True),
        (np.array(times)[chosen] - first.t_us) / (last.blind_since_us - first.t_us),
    )
