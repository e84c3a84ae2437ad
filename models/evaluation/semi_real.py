"""The paper's semi-real protocol: real motion events, with each window's first frame degraded as by an opening."""

from collections.abc import Iterator
from itertools import islice

import cv2
import numpy as np

from capture_app.keyframes import evidence
from capture_app.keyframes.levels import EXPONENT
from capture_app.photo_pipeline import Closing, Photo, PhotoPipeline
from capture_app.reconstruction.live import Frame, to_grey
from capture_app.reconstruction.offline import frames_of
from capture_app.reconstruction.runtime import Model
from capture_app.sources import Progress, Source
from drivers.errors import UserError

_RAMP_MS = 300.0


def first_event_times(picture: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """In ms, under a transmittance that grows steadily. The noise's ranges are the authors'."""
    threshold, spread, delay_us = rng.uniform(0.1, 0.4), rng.uniform(0.02, 0.08), rng.uniform(10, 1000)
    times = np.sqrt(2 * _RAMP_MS * np.expm1(threshold) / np.maximum(picture / 255, 1e-6))
    times = times * rng.normal(1, spread, times.shape) + rng.poisson(delay_us, times.shape) / 1000
    return times.clip(1, _RAMP_MS)


def degrade(picture: np.ndarray, model: Model, live: bool, rng: np.random.Generator) -> np.ndarray:
    """A bundle's own picture denoiser runs later, on the keyframe. Otherwise the built-in one runs here."""
    levels = (-EXPONENT * np.log(first_event_times(picture, rng) / _RAMP_MS)).astype(np.float32)
    if live or not model.cleans_pictures:
        planes = np.zeros((len(evidence.PLANES), *levels.shape), np.float32)
        planes[0] = levels
        levels = model.denoise(planes)[0]
    intensity = cv2.GaussianBlur(np.exp(2 / EXPONENT * levels), (0, 0), 0.5)
    return to_grey((intensity - intensity.min()) / max(np.ptp(intensity), 1e-9))


def semi_real_pairs(
    source: Source, model: Model, live: bool, window: int | None, seed: int, progress: Progress
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yields each reconstructed frame with the true one, both from 0 to 1."""
    footage, rng = source.footage, np.random.default_rng(seed)
    assert footage is not None
    if footage.instants:
        raise UserError(f"{source.path} has no true frames to score against.")
    times, window = footage.frame_times, window or footage.window

    def marks() -> Iterator[Photo | Closing]:
        for index, picture in enumerate(footage.pictures()):
            if index % window == 0 or index == len(times) - 1:
                if index and index % window == 0 and window > 2:  # The window's last frame falls in the closing.
                    yield Closing(times[index - 2])
                yield Photo(times[index], degrade(picture, model, live, rng))

    pipeline = PhotoPipeline(source.size, footage.gamma, marks(), times[1:])
    results = frames_of(pipeline.run(source.batches(progress)), model, live)
    frames = (result for result in results if isinstance(result, Frame))
    for frame, truth in zip(frames, islice(footage.pictures(), 1, None), strict=True):
        yield frame.picture / 255, truth / 255
