"""Random openings, put through the application's own pipeline, and the denoiser's samples of them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from capture_app.analysis.keyframes.contrast_thresholds import ContrastThresholds
from capture_app.analysis.keyframes.denoiser_input import make_denoiser_input
from capture_app.analysis.keyframes.event_counts import EventCountImage, FirstEventMap
from capture_app.analysis.keyframes.maker import Keyframe, KeyframeMaker
from capture_app.analysis.pipeline import AperturePipeline
from drivers.sim.scene import GAMMA
from models.training.layers import random_scene
from models.training.rigs import random_rig
from models.training.scenes import SIZE, random_shot
from models.training.truth import KeyframeScale
from models.training.videos import Video

_FILTERED, _LAYERED, _FAULTY = 0.15, 0.5, 0.35
_NO_CLOSING = 0.08  # As when a recording starts with the iris closed.


class FilmedOpening(NamedTuple):
    closing: EventCountImage
    opening: FirstEventMap
    end_us: int
    results: np.ndarray  # The denoiser's, in true log intensity.
    midway: np.ndarray  # The scene at about the time of the first events.
    thresholds: ContrastThresholds  # The true ones.

    def sometimes_without_closing(self, rng: np.random.Generator) -> "FilmedOpening":
        return self._replace(closing=EventCountImage(SIZE)) if rng.random() < _NO_CLOSING else self


class _KeepingMaker(KeyframeMaker):
    def make(
        self, motion: EventCountImage, blind_since_us: int, closing: EventCountImage, opening: FirstEventMap, *rest: Any
    ) -> Keyframe:
        self.kept = closing, opening
        return super().make(motion, blind_since_us, closing, opening, *rest)


def film_opening(
    photos: Sequence[np.ndarray], videos: Sequence[Video], rng: np.random.Generator
) -> FilmedOpening | None:
    shot, maker, settled = (
        random_shot(photos, SIZE, rng, cycles=0, filtered=rng.random() < _FILTERED),
        _KeepingMaker(),
        {},
    )
    if rng.random() < _LAYERED:
        shot = replace(shot, scene=random_scene(photos, videos, SIZE, rng, panning=rng.random() < 0.4))
    shot = random_rig(shot, rng, faulty_share=_FAULTY)
    packets = shot.film(SIZE, rng, lambda t_us, sensor: settled.update({t_us: sensor.settled_to}))
    keyframe = next(
        (item for item in AperturePipeline(SIZE, 1, maker).run(packets) if isinstance(item, Keyframe)), None
    )
    if keyframe is None or (t_us := keyframe.t_us) not in settled:
        return None
    # A filtered opening can seem over while the iris still moves. No event will tell of the rest, so it is left out.
    gain = np.maximum(shot.optics.gain(shot.iris(t_us / 1e6), 1), 1e-3) / shot.optics.light
    results = [shot.log_intensity(t_us), np.log(settled[t_us] / gain), shot.log_intensity(keyframe.blind_since_us)]
    thresholds = ContrastThresholds(shot.sensor.off_threshold, shot.sensor.on_threshold)
    return FilmedOpening(*maker.kept, t_us, np.array(results), shot.log_intensity(t_us - 0.6e6 * shot.ramp), thresholds)


def denoiser_sample(filmed: FilmedOpening) -> np.ndarray | None:
    """Returns the denoiser's CHANNELS, then its true RESULTS, then how much an error in each would show."""
    channels = make_denoiser_input(filmed.closing, filmed.opening, filmed.end_us).channels
    results = KeyframeScale(filmed.midway, channels[0], channels[0].min())(filmed.results)
    if np.median(np.abs(results[0] - channels[0])) > 0.7:  # The opening was misjudged, and would teach nonsense.
        return None
    visibility = 0.2 + np.minimum(np.exp((results - np.quantile(results, 0.99)) / GAMMA), 1)
    visibility[1:] = np.maximum(visibility[1:], 0.5)  # An error in the dark shows once something bright passes.
    return np.concatenate([channels, results, visibility]).astype(np.float16)
