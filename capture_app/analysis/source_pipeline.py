"""Chooses the pipeline for a recording."""

from collections.abc import Callable, Iterator

import numpy as np

from capture_app.analysis.frame_pipeline import Closing, FramePipeline, ReferenceFrame
from capture_app.analysis.keyframes.from_frames import BlankKeyframe
from capture_app.analysis.keyframes.maker import Denoiser, Keyframe, KeyframeMaker, undenoised
from capture_app.analysis.pipeline import AperturePipeline, BasePipeline, PipelineItem, check_fps, frame_times
from capture_app.analysis.segmentation.commands import commands_of
from capture_app.analysis.segmentation.look_ahead import LookAhead
from capture_app.analysis.segmentation.segmenter import Segmenter
from capture_app.common.progress import Progress
from capture_app.storage.source import Source
from drivers.datasets.base import ENCODED


def pipeline_for(
    source: Source,
    fps: float,
    denoise: Denoiser = undenoised,
    history: float = 0.0,
    linearise: bool = True,
    degrade: Callable[[Iterator[ReferenceFrame]], Iterator[ReferenceFrame | Closing]] = iter,
) -> BasePipeline:
    """`linearise` is for openings, and `degrade` for a data set's pictures."""
    check_fps(fps)
    if not (dataset := source.dataset):
        maker = KeyframeMaker(denoise, source.drift, linearise)
        segmenter = Segmenter(source.size, history, commands_of(source), LookAhead(source))
        return AperturePipeline(source.size, fps, maker, segmenter, source.requested_times)
    times = dataset.frame_times
    references = (
        ReferenceFrame(times[index], picture)
        for index, picture in enumerate(dataset.pictures())
        if index % source.keyframe_every == 0 or index == len(times) - 1
    )
    output_times = dataset.output_times or frame_times(fps, times[0], times[-1])
    return FramePipeline(source.size, dataset.gamma, degrade(references), output_times, history)


def items_without_keyframe(
    source: Source, fps: float, first_us: int, last_us: int, progress: Progress | None = None
) -> Iterator[PipelineItem]:
    """For a recording with neither openings nor frames, whose events run from `first_us` to `last_us`."""
    times = [t_us for t_us in source.requested_times or () if first_us < t_us <= last_us + 1]
    if source.requested_times is None:  # Even the briefest recording gets a frame.
        times = list(frame_times(fps, first_us, last_us)) or [next(frame_times(fps, first_us))]
    blank = ReferenceFrame(first_us, np.zeros(source.size.shape, np.uint8))
    for item in FramePipeline(source.size, ENCODED, [blank], times).run(source.packets(progress)):
        yield BlankKeyframe(**vars(item)) if isinstance(item, Keyframe) else item
