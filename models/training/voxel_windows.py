"""Samples for the released networks: whole random windows as voxel grids, through the application's own pipeline."""

from collections.abc import Sequence

import numpy as np

from capture_app.analysis.keyframes.maker import Denoiser, KeyframeMaker
from capture_app.analysis.pipeline import AperturePipeline
from capture_app.reconstruction.ae2vid import voxels
from capture_app.reconstruction.pass_start import PassStart
from models.training.clips import window_items
from models.training.scenes import SIZE, random_shot
from models.training.truth import KeyframeScale


def window_sample(
    photos: Sequence[np.ndarray], denoise: Denoiser, frames: int, rng: np.random.Generator
) -> np.ndarray | None:
    """By frame, returns for each direction in turn the recurrent network's input, the keyframe and the truth.

    The network must see every frame, so the frame rate is made to suit.
    """
    shot = random_shot(photos, SIZE, rng, filtered=rng.random() < 0.04, panning=rng.random() < 0.35)
    fps = (frames + 1) / (np.ptp(shot.openings) - 3 * shot.ramp)
    windows = list(window_items(AperturePipeline(SIZE, fps, KeyframeMaker(denoise)).run(shot.film(SIZE, rng))))
    if len(windows) != 1 or len((window := windows[0]).requests) < frames:
        return None
    slices = [*window.slices[:frames], [events for parts in window.slices[frames:] for events in parts]]
    grids, directions = [voxels.voxel_grid(parts, SIZE.shape) for parts in slices], []
    for start in PassStart.after(window.first), PassStart.before(window.last):
        inputs = [-grid[::-1] for grid in grids[1:]] if start.backward else grids[:-1]
        scale = KeyframeScale(shot.log_intensity(start.t_us), start.log_intensity)
        truths = [start.tone(scale(shot.log_intensity(request.t_us))) for request in window.requests[:frames]]
        directions.append([[*grid, start.picture, true] for grid, true in zip(inputs, truths, strict=True)])
    return np.concatenate(directions, axis=1, dtype=np.float16)
