"""Films random scenes on random rigs, through the application's own pipeline, as clips to train on."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from capture_app.analysis.frame_pipeline import FramePipeline, ReferenceFrame
from capture_app.analysis.keyframes.gamma import frame_log_intensity
from capture_app.analysis.keyframes.maker import Denoiser, KeyframeMaker
from capture_app.analysis.pipeline import AperturePipeline, FrameRequest, PipelineItem, frame_times
from capture_app.reconstruction.frame import to_grey
from drivers.sim.scene import GAMMA
from drivers.sim.sensor import STEP_US, Sensor
from models.training.clips import Clip, measured_parts, window_items
from models.training.layers import random_scene
from models.training.rigs import random_rig
from models.training.scenes import SIZE, RandomShot, random_shot, spread
from models.training.truth import KeyframeScale
from models.training.videos import Video

_PHOTOGRAPHED = 0.3  # The share whose keyframes are pictures, as from a DAVIS or from PNG files.
_FILTERED = 0.18  # Of the others. The mixer must know them too.
_INTERVALS_US = (16_000, 24_000, 32_000, 34_000, 34_000, 40_000, 40_000, 40_000, 50_000, 66_000)
_CODES = np.linspace(-8, 1.5, 256)  # Log intensities.
_FIRST_PHOTO_US = 100_000


def _encode(intensity: np.ndarray) -> np.ndarray:
    return to_grey((np.log(intensity) - np.float32(_CODES[0])) / np.float32(np.ptp(_CODES)))


def film_clip(
    photos: Sequence[np.ndarray],
    videos: Sequence[Video],
    denoise: Denoiser,
    rng: np.random.Generator,
    sensor: Mapping[str, Any] | None = None,
    filtered: bool = False,
) -> Clip | None:
    """Returns None if the iris's cycle was misjudged. `sensor` gives fields that are not left to chance.

    A `filtered` clip is one in which the pipeline has recognised the TRAIL filter.
    """
    photographed = rng.random() < _PHOTOGRAPHED and not (sensor or filtered)
    interval_us = int(rng.choice(_INTERVALS_US))
    hold = min(rng.choice([1.2, 1.8, 2.5, 5.0], p=[0.2, 0.3, 0.3, 0.2]), 150e-6 * interval_us)
    trail = filtered or (not photographed and rng.random() < _FILTERED)
    shot = random_shot(photos, SIZE, rng, filtered=trail, hold=hold, panning=False)
    scene = random_scene(photos, videos, SIZE, rng, panning=rng.random() < 0.5)
    shot = random_rig(replace(shot, scene=scene), rng, older=photographed, faulty_share=0 if sensor else 0.4)
    shot = replace(shot, sensor=replace(shot.sensor, **sensor or {}))
    delay_us = STEP_US * int(rng.choice([-1, 0, 0, 1, 1, 2, 3] if photographed else [0, 0, 0, 1]))  # Of the readout.
    scenes, references = {}, {}

    def intensity(t_us: float) -> np.ndarray:
        return scene.render(t_us / 1e6) * shot.optics.light + shot.sensor.dark_current

    def watch(t_us: int, sensor: Sensor) -> None:
        if t_us % interval_us == 0:
            references[t_us] = _encode(sensor.reference)
        if (t_us - delay_us) % interval_us == 0:
            scenes[t_us - delay_us] = _encode(intensity(t_us))

    code_table = None
    if photographed:
        items, code_table = _photograph(shot, interval_us, delay_us, rng, watch)
    else:
        items = list(AperturePipeline(SIZE, 1e6 / interval_us, KeyframeMaker(denoise)).run(shot.film(SIZE, rng, watch)))
    shed = rng.choice([0, 0.3], p=[0.85, 0.15])  # As by a preview that is behind.
    windows = list(window_items(item for item in items if not isinstance(item, FrameRequest) or rng.random() >= shed))
    if len(windows) != 1 or len((window := windows[0]).requests) < 12 or (filtered and not window.first.filtered):
        return None
    parts = measured_parts(window)
    times = parts["times_us"].tolist()
    if code_table is None:
        ends = zip((times[0], times[-1]), parts["keyframes"][:, 0].astype(np.float32), strict=True)
        code_table = np.array(
            [KeyframeScale(shot.log_intensity(t_us), log_intensity)(_CODES) for t_us, log_intensity in ends]
        )
    flow = [
        [scene.flow((times[frame] + delay_us) / 1e6, (times[frame + way] + delay_us) / 1e6) for way in (-1, 1)]
        for frame in range(1, len(times) - 1)
    ]
    earlier = parts["keyframes"][0, 0].astype(np.float32)
    if rng.random() < 0.6:  # The first cycle has none.
        earlier = code_table[0][_encode(intensity(-rng.uniform(1e6, 5e6)))] + rng.normal(0, 0.04, SIZE.shape)
    return Clip(
        **parts,
        earlier=to_grey(window.first.tone.picture(earlier)),
        truth=np.array([[scenes[t_us], references[t_us]] for t_us in times[1:-1]]),
        code_table=code_table.astype(np.float32),
        flow=np.array(flow, np.float16),
    )


def _photograph(
    shot: RandomShot, interval_us: int, delay_us: int, rng: np.random.Generator, watch: Callable[[int, Sensor], None]
) -> tuple[list[PipelineItem], np.ndarray]:
    """Such cameras clip their highlights. Also returns the code levels."""
    gamma, noise, end_us = rng.choice([1.0, GAMMA]), spread(rng, 0.001, 0.012), round(1e6 * np.ptp(shot.openings))
    white = np.quantile(shot.scene.render(0), rng.uniform(0.85, 1)) * spread(rng, 0.9, 2.5)
    black = rng.choice([0, rng.uniform(0, 0.02)]) * (gamma == 1)

    def values(light: np.ndarray) -> np.ndarray:
        return np.maximum(light / white - black, 0) ** (1 / gamma)

    photos = [
        ReferenceFrame(
            t_us, to_grey(values(shot.scene.render((t_us + delay_us) / 1e6)) + rng.normal(0, noise, SIZE.shape))
        )
        for t_us in (_FIRST_PHOTO_US, end_us)
    ]
    shot = replace(shot, iris=lambda _: 0.25, seconds=end_us / 1e6 + 0.04)
    pipeline = FramePipeline(SIZE, gamma, photos, frame_times(1e6 / interval_us, _FIRST_PHOTO_US, end_us))
    shown = values((np.exp(_CODES) - shot.sensor.dark_current) / shot.optics.light)
    log_intensity = frame_log_intensity(shown, gamma)
    return list(pipeline.run(shot.film(SIZE, rng, watch))), np.array([log_intensity, log_intensity])
