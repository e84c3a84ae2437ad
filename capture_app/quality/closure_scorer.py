"""The closure score as the app shows and stores it: by the built-in model, on few enough pixels to be quick."""

import logging
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from capture_app.analysis.keyframes.maker import undenoised
from capture_app.analysis.pipeline import PipelineItem
from capture_app.analysis.recording_index import RecordingIndex
from capture_app.analysis.source_pipeline import pipeline_for
from capture_app.analysis.subsampling import stride_for
from capture_app.common.progress import Progress
from capture_app.schema.scores import Closure
from capture_app.storage.source import Source
from drivers.errors import explain
from drivers.formats.events import Size

if TYPE_CHECKING:
    from capture_app.quality.closure import ClosureMeter
    from capture_app.reconstruction.method import Method

MAX_PIXELS = 40_000
STEP_US = 60_000
LOOKS_PER_SECOND = 2  # The pipeline refines its contrast thresholds only when a frame is due.


@cache
def _built_in_model() -> "Method":
    from capture_app.reconstruction.method import load_method

    return load_method(threads=1)  # The next take may be being recorded.


def _new_meter(size: Size) -> "ClosureMeter":
    from capture_app.quality.closure import ClosureMeter

    return ClosureMeter(_built_in_model(), stride_for(size, MAX_PIXELS), STEP_US)


class ClosureScorer:
    """It never raises, even if ONNX Runtime does not load: it stops scoring, and `failure` says why."""

    def __init__(self, size: Size) -> None:
        self.failure = ""
        self._meter: ClosureMeter | None = None
        with self._guard():
            self._meter = _new_meter(size)

    def denoise(self, channels: np.ndarray) -> np.ndarray:
        """For the pipeline: only a denoised keyframe shows the scene as it was when the closing began."""
        if self._meter:
            with self._guard():
                return np.asarray_chkfinite(_built_in_model().denoise(channels))
        return undenoised(channels)

    def feed(self, item: PipelineItem) -> Closure | None:
        if self._meter:
            with self._guard():
                return self._meter.feed(item)
        return None

    def interrupt(self) -> None:
        if self._meter:
            self._meter.interrupt()

    def watch(self, items: Iterable[PipelineItem], index: RecordingIndex) -> Iterator[PipelineItem]:
        """Passes the items on, and leaves their closures in the index."""
        for item in items:
            if closure := self.feed(item):
                index.closures.append(closure)
            yield item
        index.closure_failure = self.failure

    @contextmanager
    def _guard(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            logging.getLogger(__name__).exception("Closure scoring failed")
            self._meter, self.failure = None, f"Closure scores are missing. {explain(error)}"


def scored_index(source: Source, progress: Progress | None = None) -> RecordingIndex:
    """A finished index with the scores of each opening and hold. It measures them only if none are stored."""
    stored = source.take.verdict if source.take else None
    if (
        stored
        and stored.openings
        and sum(one.closure_db is not None for one in stored.cycles) == len(stored.openings) - 1
    ):
        index = RecordingIndex(source).run(progress)
        if len(index.openings) == len(index.cycles):
            return index
    index, scorer = RecordingIndex(source), ClosureScorer(source.size)
    items = index.items(pipeline_for(source, LOOKS_PER_SECOND, scorer.denoise), index.packets(progress))
    deque(scorer.watch(items, index), 0)
    return index
