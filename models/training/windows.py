"""Samples for the video networks: whole random windows, put through the application's own pipeline."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from capture_app.processing.frame_pipeline import FramePipeline, ReferenceFrame
from capture_app.processing.keyframes.maker import Denoiser, Keyframe, KeyframeMaker
from capture_app.processing.pipeline import AperturePipeline, FrameRequest, PipelineItem, frame_times
from capture_app.reconstruction import voxels
from capture_app.reconstruction.channels import PassStart
from capture_app.reconstruction.frame import to_grey
from capture_app.reconstruction.integrator import EventIntegrator
from drivers.formats.events import Events
from drivers.sim.scene import GAMMA
from models.training.scenes import SIZE, RandomShot, random_shot, spread
from models.training.truth import Truth

_PHOTOGRAPHED = 0.25  # The share whose keyframes are pictures, as from a DAVIS or from PNG files.

Camera = Callable[[int], np.ndarray]  # The true picture at a time.


@dataclass(frozen=True)
class _Window:
    first: Keyframe
    last: Keyframe
    requests: list[FrameRequest]
    slices: list[list[Events]]  # The events before each request, and after the last.


def _window(items: Iterable[PipelineItem]) -> _Window | None:
    keyframes: list[Keyframe] = []
    requests: list[FrameRequest] = []
    slices: list[list[Events]] = [[]]
    for item in items:
        if isinstance(item, Keyframe):
            keyframes.append(item)
        elif len(keyframes) == 1 and isinstance(item, FrameRequest):
            requests.append(item)
            slices.append([])
        elif len(keyframes) == 1 and isinstance(item, Events):
            slices[-1].append(item)
    if len(keyframes) != 2:
        return None
    first, last = keyframes
    return _Window(first, last, [request for request in requests if request.t_us <= last.blind_since_us], slices)


def _photograph(shot: RandomShot, fps: float, rng: np.random.Generator) -> tuple[Iterator[PipelineItem], Camera]:
    """Such cameras clip their highlights, and their pixels are older and slower."""
    gamma, noise, end_us = rng.choice([1.0, GAMMA]), spread(rng, 0.001, 0.012), round(1e6 * np.ptp(shot.openings))
    white = np.quantile(shot.scene.render(0), rng.uniform(0.85, 1)) * rng.uniform(0.9, 1.6)
    sensor = replace(shot.sensor, refractory_us=spread(rng, 50, 2000), dark_current=white * spread(rng, 0.002, 0.06))
    shot = replace(shot, iris=lambda _: 0.25, seconds=end_us / 1e6 + 0.02, sensor=sensor)
    blur, delay_us = rng.uniform(0.1, 0.7), spread(rng, 300, 8000)

    def camera(t_us: int) -> np.ndarray:
        light = cv2.GaussianBlur(shot.scene.render((t_us + delay_us) / 1e6), (3, 3), blur)
        return np.minimum(light / white, 1) ** (1 / gamma)

    photos = [ReferenceFrame(t, to_grey(camera(t) + rng.normal(0, noise, SIZE.shape))) for t in (100_000, end_us)]
    pipeline = FramePipeline(SIZE, gamma, photos, frame_times(fps, photos[0].t_us, end_us))
    return pipeline.run(shot.film(SIZE, rng)), camera


def _estimates(window: _Window, start: PassStart, other: np.ndarray, live: bool, chosen: list[int]) -> list[np.ndarray]:
    estimate, channels = EventIntegrator(start, other, 1), {}
    for frame in range(len(window.requests))[:: -1 if start.backward else 1]:
        for events in window.slices[frame + start.backward]:
            estimate.count_image.add(events)
        request = window.requests[frame]
        estimate.update(request.t_us, request.thresholds if live else start.thresholds)
        if frame in chosen:
            channels[frame] = estimate.channels.copy()
    return [channels[frame] for frame in chosen]


def window_sample(
    photos: Sequence[np.ndarray], denoise: Denoiser, frames: int, takes_voxels: bool, rng: np.random.Generator
) -> np.ndarray | None:
    """By frame, returns for each direction in turn the recurrent network's input, the keyframe and the truth.

    An estimate holds the past itself, so it is sampled in pairs of frames all over the window. A network of voxels
    must see every frame, so the frame rate is made to suit.
    """
    shot = random_shot(photos, SIZE, rng, filtered=rng.random() < 0.04, panning=rng.random() < 0.35)
    fps = (frames + 1) / (np.ptp(shot.openings) - 3 * shot.ramp) if takes_voxels else rng.choice([15, 25, 30, 30, 60])
    camera = None
    if rng.random() < _PHOTOGRAPHED:
        items, camera = _photograph(shot, fps, rng)
    else:
        items = AperturePipeline(SIZE, fps, KeyframeMaker(denoise)).run(shot.film(SIZE, rng))
    if not (window := _window(items)) or len(window.requests) < frames:
        return None
    first, last = window.first, window.last
    pairs = np.sort(rng.choice(len(window.requests) // 2, frames // 2, replace=False))
    chosen = list(range(frames)) if takes_voxels else [2 * int(pair) + half for pair in pairs for half in (0, 1)]
    live = rng.random() < 0.6
    starts = PassStart.after(first, None if live else last), PassStart.before(last)
    earlier = (
        starts[0].picture if rng.random() < 0.4 else PassStart.after(last).picture
    )  # The first cycle has no other.
    directions = []
    for start, log_intensity in zip(starts, (first.log_intensity, last.log_intensity_before), strict=True):
        if takes_voxels:
            slices = [window.slices[frame + start.backward] for frame in chosen]
            slices[-1] = sum(window.slices[frames + 1 :], slices[-1]) if start.backward else slices[-1]
            grids = (voxels.voxel_grid(parts, SIZE.shape) for parts in slices)
            inputs = [-grid[::-1] if start.backward else grid for grid in grids]
        else:
            other = starts[0].picture if start.backward else earlier if live else starts[1].picture
            inputs = _estimates(window, start, other, live and not start.backward, chosen)
        truth = Truth(shot, start.t_us, log_intensity)
        times = (window.requests[frame].t_us for frame in chosen)
        truths = [camera(t_us) if camera else start.tone(truth.log_intensity(t_us)) for t_us in times]
        directions.append([[*channels, start.picture, true] for channels, true in zip(inputs, truths, strict=True)])
    return np.concatenate(directions, axis=1, dtype=np.float16)
