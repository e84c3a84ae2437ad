"""Chooses the pipeline for a recording."""

from capture_app.processing.frame_pipeline import FramePipeline, ReferenceFrame
from capture_app.processing.keyframes.maker import Denoiser, KeyframeMaker, undenoised
from capture_app.processing.pipeline import AperturePipeline, BasePipeline, check_fps, frame_times
from capture_app.storage.source import Source


def pipeline_for(source: Source, fps: float, denoise: Denoiser = undenoised, history: float = 0.0) -> BasePipeline:
    check_fps(fps)
    if not (dataset := source.dataset):
        return AperturePipeline(source.size, fps, KeyframeMaker(denoise, source.drift), history, source.requested_times)
    times = dataset.frame_times
    references = (
        ReferenceFrame(times[index], picture)
        for index, picture in enumerate(dataset.pictures())
        if index % source.keyframe_every == 0 or index == len(times) - 1
    )
    output_times = dataset.output_times or frame_times(fps, times[0], times[-1])
    return FramePipeline(source.size, dataset.gamma, references, output_times, history)
