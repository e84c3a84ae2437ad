"""The paper's semi-real protocol: real motion events, with each window's first frame degraded as by an opening."""

from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np

from capture_app.analysis.analyser import Analysis
from capture_app.analysis.frame_pipeline import Closing, ReferenceFrame
from capture_app.analysis.keyframes import denoiser_input
from capture_app.analysis.keyframes.intensity import EXPONENT
from capture_app.analysis.keyframes.maker import Denoiser, undenoised
from capture_app.common.hashing import content_digest
from capture_app.common.progress import Progress
from capture_app.reconstruction.frame import Frame, to_grey
from capture_app.reconstruction.method import Method
from capture_app.reconstruction.render import frames_of
from capture_app.storage.source import Source
from drivers.errors import UserError

_RAMP_MS = 300.0


def first_event_times(picture: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """In ms, under a transmittance that grows steadily. The noise's ranges are the authors'."""
    threshold, spread, delay_us = rng.uniform(0.1, 0.4), rng.uniform(0.02, 0.08), rng.uniform(10, 1000)
    times = np.sqrt(2 * _RAMP_MS * np.expm1(threshold) / np.maximum(picture / 255, 1e-6))
    times = times * rng.normal(1, spread, times.shape) + rng.poisson(delay_us, times.shape) / 1000
    return times.clip(1, _RAMP_MS)


def degrade(picture: np.ndarray, denoise: Denoiser, rng: np.random.Generator) -> np.ndarray:
    log_intensity = (-EXPONENT * np.log(first_event_times(picture, rng) / _RAMP_MS)).astype(np.float32)
    channels = np.zeros((len(denoiser_input.CHANNELS), *log_intensity.shape), np.float32)
    channels[0] = log_intensity
    log_intensity = denoise(channels)[0]
    intensity = cv2.GaussianBlur(np.exp(2 / EXPONENT * log_intensity), (0, 0), 0.5)
    return to_grey((intensity - intensity.min()) / max(np.ptp(intensity), 1e-9))


def semi_real_pairs(
    source: Source, model: Method, live: bool, window: int | None, seed: int, progress: Progress
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yields each reconstructed frame with the true one, both from 0 to 1."""
    dataset = source.dataset
    assert dataset is not None
    if dataset.output_times:
        raise UserError(f"{source.path} has no true frames to score against.")
    times = dataset.frame_times
    source.keyframe_every = window = window or dataset.window
    denoise = undenoised if model.restore and not live else model.denoise  # The keyframes are denoised once.

    def as_openings(references: Iterator[ReferenceFrame]) -> Iterator[ReferenceFrame | Closing]:
        rng = np.random.default_rng(seed)
        for index, (t_us, picture) in zip(count(0, window), references):
            if 0 < index < len(times) and window > 2:  # The window's last frame falls in the closing.
                yield Closing(times[index - 2])
            yield ReferenceFrame(t_us, degrade(picture, denoise, rng))

    digest = f"{content_digest([Path(__file__)])} {seed} {denoise is undenoised or model.keyframe_digest}"
    analysis = Analysis(source, SimpleNamespace(keyframe_digest=digest, denoise=denoise), degrade=as_openings).made()
    frames = (result for result in frames_of(analysis.items(times[1:]), model, live) if isinstance(result, Frame))
    for done, (frame, truth) in enumerate(zip(frames, islice(dataset.pictures(), 1, None), strict=True), 2):
        yield frame.picture / 255, truth / 255
        progress(done / len(times))
