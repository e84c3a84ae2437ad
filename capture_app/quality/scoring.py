"""A recording's analysis with its closure scores. A verdict must not depend on the method running, so none does."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from capture_app.analysis import cache as analysis_cache
from capture_app.analysis.analyser import Analysis
from capture_app.analysis.keyframes.maker import undenoised
from capture_app.analysis.pipeline import PipelineItem
from capture_app.common.progress import Progress
from capture_app.schema.scores import Closure
from capture_app.storage.source import Source
from drivers.errors import explain
from drivers.formats.events import Size

if TYPE_CHECKING:
    from capture_app.quality.closure import ClosureMeter
    from capture_app.reconstruction.method import Method


@cache
def _built_in_method() -> "Method":
    from capture_app.reconstruction.method import load_method

    return load_method(threads=1)  # The next take may be being recorded.


def _new_meter(method: "Method") -> "ClosureMeter":
    from capture_app.quality.closure import ClosureMeter

    return ClosureMeter(method)


class ClosureScorer:
    """It never raises, even if ONNX Runtime does not load: it stops scoring, and `failure` says why."""

    def __init__(self, method: "Method | None" = None) -> None:
        self.failure = self.digest = ""
        self._meter: ClosureMeter | None = None
        with self._guard():
            self._method = method or _built_in_method()
            self._meter, self.digest = _new_meter(self._method), self._method.digest

    @property
    def keyframe_digest(self) -> str:
        return self._method.keyframe_digest if self._meter else "failed"

    def prepare(self) -> None:
        """Loads the networks, which holds up other threads."""
        if self._meter:
            with self._guard():
                self._method.prepare(Size(64, 64))

    def denoise(self, channels: np.ndarray) -> np.ndarray:
        """Only a denoised keyframe shows the scene as it was when the closing began."""
        if self._meter:
            with self._guard():
                return np.asarray_chkfinite(self._method.denoise(channels))
        return undenoised(channels)

    def feed(self, item: PipelineItem) -> Closure | None:
        if self._meter:
            with self._guard():
                return self._meter.feed(item)
        return None

    def interrupt(self) -> None:
        if self._meter:
            self._meter.interrupt()

    @contextmanager
    def _guard(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            logging.getLogger(__name__).exception("Closure scoring failed")
            self._meter, self.failure = None, f"Closure scores are missing. {explain(error)}"


def analysed(source: Source, progress: Progress | None = None) -> Analysis:
    """With the built-in networks. Its only closure scores are those in a take's verdict."""
    return Analysis(source, ClosureScorer()).made(progress)


def scored(
    source: Source,
    progress: Progress | None = None,
    method: "Method | None" = None,
    watch: Callable[[Analysis, PipelineItem], None] = lambda *_: None,
) -> Analysis:
    """The holds are scored in the pass that analyses them, or else once from their own events."""

    def score(item: PipelineItem) -> None:
        if closure := scorer.feed(item):
            analysis.closures.append(closure)
        watch(analysis, item)

    analysis = Analysis(source, scorer := ClosureScorer(method))
    holds = len(analysis.made(progress, score).keyframe_times) - 1
    if known := analysis_cache.load(analysis.run_id, scorer.digest):
        analysis.closures = known
        return analysis
    if holds > 0 and not (analysis.closures or scorer.failure):
        for item in analysis.items(analysis.keyframe_times, range(holds)):
            score(item)
            if progress:
                progress(len(analysis.closures) / holds)
    if analysis.closures and not (scorer.failure or source.changed()):
        analysis_cache.store(analysis.closures, analysis.run_id, scorer.digest)
    analysis.closure_failure = scorer.failure
    return analysis
