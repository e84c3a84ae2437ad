"""Samples for the denoiser: random openings, put through the application's own pipeline."""

from collections.abc import Sequence

import numpy as np

from capture_app.processing.keyframes.maker import Keyframe, KeyframeMaker, undenoised
from capture_app.processing.pipeline import AperturePipeline
from drivers.sim.scene import GAMMA
from models.training.scenes import SIZE, random_shot
from models.training.truth import Truth


def opening_sample(photos: Sequence[np.ndarray], rng: np.random.Generator) -> np.ndarray | None:
    """Returns the denoiser's CHANNELS, then its true RESULTS, then how much an error in each would show."""
    seen, settled = [], {}

    def keep(channels: np.ndarray) -> np.ndarray:
        seen.append(channels)
        return undenoised(channels)

    shot = random_shot(photos, SIZE, rng, cycles=0, filtered=rng.random() < 0.2)
    packets = shot.film(SIZE, rng, lambda t_us, sensor: settled.update({t_us: sensor.settled_to}))
    items = AperturePipeline(SIZE, 1, KeyframeMaker(keep)).run(packets)
    keyframe = next((item for item in items if isinstance(item, Keyframe)), None)
    if keyframe is None or keyframe.t_us not in settled:
        return None
    truth = Truth(shot, keyframe.t_us - round(0.6e6 * shot.ramp), keyframe.log_intensity, keyframe.log_intensity.min())
    # A filtered opening can seem over while the iris still moves. No event will tell of the rest, so it is left out.
    gain = np.maximum(shot.optics.gain(shot.iris(keyframe.t_us / 1e6), 1), 1e-3)
    anchor = settled[keyframe.t_us] / gain * shot.optics.light
    log_intensity = np.stack(
        [
            truth.log_intensity(keyframe.t_us),
            truth.to_log_intensity(anchor),
            truth.log_intensity(keyframe.blind_since_us),
        ]
    )
    if (
        np.median(np.abs(log_intensity[0] - keyframe.log_intensity)) > 0.7
    ):  # The opening was misjudged, and would teach nonsense.
        return None
    visibility = 0.2 + np.minimum(np.exp((log_intensity - np.quantile(log_intensity, 0.99)) / GAMMA), 1)
    visibility[1:] = np.maximum(visibility[1:], 0.5)  # An error in the dark shows once something bright passes.
    return np.concatenate([seen[0], log_intensity, visibility]).astype(np.float16)
