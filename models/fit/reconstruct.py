"""`reconstruct --mode fit`."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from capture_app.analysis.keyframes.gamma import DARK
from capture_app.analysis.pipeline import check_fps
from capture_app.common.progress import Progress
from capture_app.reconstruction.frame import Frame
from capture_app.reconstruction.frame_states import FrameStates
from capture_app.reconstruction.offline import damaged_spans, no_opening
from capture_app.reconstruction.output import FIT_REPORT, FolderOutput, open_output
from capture_app.schema.damage import DamagedSpan
from capture_app.storage.source import Source
from drivers.errors import UserError
from models.fit.bayer import demosaic, mosaic
from models.fit.fitting import Fit
from models.fit.stretches import Stretch, frame_stretches, iris_stretches, untrained_analysis

_MAX_EXPOSURE = 10.0
_READING, _LEARNING = 0.05, 0.15  # Shares of the whole work.


def reconstruct_by_fit(
    source: Source,
    out: Path,
    fps: float,
    exposure: float,
    bayer: str | None,
    progress: Progress,
    on_damage: Callable[[list[DamagedSpan]], None] = lambda _: None,
) -> tuple[int, dict[str, Any]]:
    """Writes as `reconstruct` does. Returns the number of frames, and the report."""
    check_fps(fps)
    if not 0 <= exposure <= _MAX_EXPOSURE:
        raise UserError(f"--exposure must be from 0 to {_MAX_EXPOSURE:g} seconds, not {exposure:g}.")
    dataset, exposure_us = source.dataset, round(exposure * 1e6)
    if bayer and not dataset:
        raise UserError(f"{source.path} has no frames of its own. Leave --bayer out.")
    pattern = bayer or (dataset.bayer if dataset else None)
    analysis, states = untrained_analysis(source, lambda share: progress(_READING * share)), FrameStates(causal=False)
    solved = reached = 0.0  # Shares of the recording: up to the present stretch, and with it.

    def stretches(read: Progress) -> Iterator[Stretch]:
        if not dataset:
            return iris_stretches(analysis, fps, read, states)
        pictures = (mosaic(picture, pattern) for picture in dataset.originals()) if pattern else dataset.pictures()
        return frame_stretches(dataset, pictures, source.keyframe_every, fps, exposure_us, read)

    def finished(picture: np.ndarray) -> np.ndarray:
        return demosaic(picture, pattern) if pattern else picture

    def reading(share: float) -> None:
        nonlocal reached
        reached = share

    def solving(share: float) -> None:
        progress(_READING + _LEARNING + (1 - _READING - _LEARNING) * (solved + share * (reached - solved)))

    fit, count = Fit(DARK if dataset else 0), 0
    fit.learn_sensor(stretches(lambda _: None), lambda share: progress(_READING + _LEARNING * share))
    with open_output(out, source.size, fps) as output:
        for stretch in stretches(reading):
            for picture in stretch.keyframes:
                output.add_keyframe(finished(picture))
            for t_us, picture in fit.frames(stretch, exposure_us, solving):
                output.add_frame(Frame(t_us, finished(picture)))
                count += 1
            solved = reached
        if not count:
            raise no_opening(source)
        on_damage(output.finish(states, damaged_spans(source, analysis)))
        if isinstance(output, FolderOutput):
            (output.folder / FIT_REPORT).write_text(json.dumps({"format": 1} | fit.report(), indent=2) + "\n")
    return count, fit.report()
