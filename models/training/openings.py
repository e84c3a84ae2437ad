"""Samples for the denoiser: random openings, put through the application's own pipeline."""

from collections.abc import Sequence

import numpy as np

from capture_app.keyframes.maker import Keyframe, KeyframeMaker, undenoised
from capture_app.pipeline import Pipeline
from drivers.sim.scene import GAMMA
from models.training.scenes import SIZE, random_shot
from models.training.truth import Truth


def opening_sample(photos: Sequence[np.ndarray], rng: np.random.Generator) -> np.ndarray | None:
    """Returns the evidence's PLANES, then its true RESULTS, then how much an error in each would show."""
    seen, settled = [], {}

    def keep(planes: np.ndarray) -> np.ndarray:
        seen.append(planes)
        return undenoised(planes)

    shot = random_shot(photos, SIZE, rng, cycles=0, filtered=rng.random() < 0.2)
    batches = shot.film(SIZE, rng, lambda t_us, sensor: settled.update({t_us: sensor.settled_to}))
    items = Pipeline(SIZE, 1, KeyframeMaker(keep)).run(batches)
    keyframe = next((item for item in items if isinstance(item, Keyframe)), None)
    if keyframe is None or keyframe.t_us not in settled:
        return None
    truth = Truth(shot, keyframe.t_us - round(0.6e6 * shot.ramp), keyframe.levels, keyframe.levels.min())
    # A filtered opening can seem over while the iris still moves. No event will tell of the rest, so it is left out.
    gain = np.maximum(shot.optics.gain(shot.iris(keyframe.t_us / 1e6), 1), 1e-3)
    anchor = settled[keyframe.t_us] / gain * shot.optics.light
    levels = np.stack([truth.levels(keyframe.t_us), truth.to_levels(anchor), truth.levels(keyframe.blind_since_us)])
    if np.median(np.abs(levels[0] - keyframe.levels)) > 0.7:  # The opening was misjudged, and would teach nonsense.
        return None
    visibility = 0.2 + np.minimum(np.exp((levels - np.quantile(levels, 0.99)) / GAMMA), 1)
    visibility[1:] = np.maximum(visibility[1:], 0.5)  # An error in the dark shows once something bright passes.
    return np.concatenate([seen[0], levels, visibility]).astype(np.float16)
