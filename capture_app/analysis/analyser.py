"""Segments and keyframes a recording once. Everything else reads its cycles, and only their own events."""

import threading
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from itertools import groupby
from operator import itemgetter
from typing import Any, Protocol, Self
from uuid import uuid4

import cv2
import numpy as np

from capture_app.analysis import cache
from capture_app.analysis.cycle import AnalysedCycle
from capture_app.analysis.keyframes.intensity import sample
from capture_app.analysis.keyframes.maker import Keyframe, undenoised
from capture_app.analysis.pipeline import QUIET_END_US, PipelineItem, check_fps, frame_times
from capture_app.analysis.recording_index import RecordingIndex
from capture_app.analysis.segmentation.segmenter import Cycle
from capture_app.analysis.source_pipeline import pipeline_for
from capture_app.common.progress import Progress
from capture_app.schema.damage import END_OF_TIME_US
from capture_app.storage.source import Source

_WATCHED_FPS = 4  # So that a watcher hears of the time, even in the dark.
_THUMBNAIL_SIDE = 192
_CYCLES_IN_MEMORY = 2


class Networks(Protocol):
    @property
    def keyframe_digest(self) -> str: ...

    def denoise(self, channels: np.ndarray) -> np.ndarray: ...


class Undenoised:
    keyframe_digest, denoise = "undenoised", staticmethod(undenoised)


def _thumbnail(keyframe: Keyframe) -> bytes:
    picture = keyframe.tone.grey(keyframe.log_intensity)
    size = [max(round(side * _THUMBNAIL_SIDE / max(picture.shape)), 1) for side in picture.shape[::-1]]
    return cv2.imencode(".jpg", cv2.resize(picture, size, interpolation=cv2.INTER_AREA))[1].tobytes()


class Analysis(RecordingIndex):
    """An index with the keyframes. Those wait in the cache, and any that have left it are made again."""

    def __init__(self, source: Source, networks: Networks, **options: Any) -> None:
        """The `options` are `pipeline_for`'s, for keyframes of another kind. The `keyframe_digest` must cover them."""
        super().__init__(source)
        self.blind_times: list[tuple[int, int]] = []  # Before each keyframe, and up to it.
        self.whites: list[float] = []  # The brightest `light` of each keyframe.
        self.thumbnails: list[bytes] = []  # Of a take's keyframes, as JPEG.
        self.flicker_seconds: dict[str, float] = {}  # For how long each advice applied.
        self.end_us = -1
        self.run_id = uuid4().hex  # Names its cycles in the cache: a growing take's content is not known yet.
        self._kept = [*self._kept, "openings_made", "cut_short", "pictures", "blind_times", "whites", "thumbnails"]
        self._kept += "flicker_seconds", "end_us", "run_id"
        self._networks, self._options, self._lock = networks, options, threading.Lock()
        self._recent: dict[int, AnalysedCycle] = {}
        self._remade: Iterator[tuple[int, AnalysedCycle]] = iter(())
        self._remade_up_to = END_OF_TIME_US

    def made(self, progress: Progress | None = None, watch: Callable[[PipelineItem], None] = lambda _: None) -> Self:
        """From the cache, or else from the events. Only then does `watch` see the items, as they come."""
        if self.source.growing or not self._restore(*self._key):
            for number, cycle in enumerate(self._analyse(progress, watch)):
                self._keep_cycle(number, cycle)
            RecordingIndex(self.source).take_over(self)
            self._store(*self._key)
        return self

    @property
    def keyframe_times(self) -> list[int]:
        return [t_us for _, t_us in self.blind_times]

    def keyframe(self, number: int) -> Keyframe:
        return self._cycle(number).keyframe

    def keyframes(self) -> Iterator[Keyframe]:
        return map(self.keyframe, range(len(self.blind_times)))

    def frame_times(self, fps: float) -> list[int]:
        """From the first keyframe on: those that the source was asked for, or else those at this rate."""
        check_fps(fps)
        if not (keyframes := self.keyframe_times):
            return []
        if dataset := self.source.dataset:
            return dataset.output_times or list(frame_times(fps, keyframes[0], keyframes[-1]))
        if (requested := self.source.requested_times) is not None:
            return [t_us for t_us in requested if keyframes[0] <= t_us <= self.end_us + QUIET_END_US]
        showing_last_us = next(frame_times(fps, keyframes[-1] - 1))
        return list(frame_times(fps, keyframes[0] - 1, max(self.end_us, showing_last_us)))

    def items_by_cycle(self, times: Sequence[int]) -> Iterator[Iterator[PipelineItem]]:
        """Other threads may go through them in any order. The keyframes are loaded here, in theirs."""
        for number in range(count := len(self.blind_times)):
            ends = {end: self._cycle(end) for end in range(number, min(number + 2, count))}
            yield self.items(times, range(number, number + 1), ends.get)

    def items(
        self,
        times: Sequence[int],
        cycles: range | None = None,
        loaded: Callable[[int], AnalysedCycle | None] = lambda _: None,
    ) -> Iterator[PipelineItem]:
        """What the pipeline would give for frames at these rising times: the `cycles`, and the keyframe after them.

        The events of a cycle without frames are not read.
        """
        count, cycles = len(self.blind_times), range(len(self.blind_times)) if cycles is None else cycles
        ends = [*self.blind_times[1:], (END_OF_TIME_US, END_OF_TIME_US)]
        # A frame at a picture's own time belongs to the cycle that the picture ends.
        own_times = {
            number: own
            for number in cycles
            for late in [bool(self.source.dataset)]
            for first_us in [self.blind_times[number][1] + (late and number > 0)]
            if (own := times[bisect_left(times, first_us) : bisect_left(times, ends[number][1] + late)])
        }
        spans = [(self.blind_times[number][1], ends[number][0]) for number in own_times]
        holds = groupby(self.events_in(spans), itemgetter(0))
        for number in range(cycles.start, min(cycles.stop + 1, count)):
            yield (cycle := loaded(number) or self._cycle(number)).keyframe
            if number in own_times:
                yield from cycle.items(map(itemgetter(1), next(holds)[1]), own_times[number])

    @property
    def _key(self) -> tuple[object, ...]:
        source = self.source
        calibrations = [calibration.model_dump_json() for calibration in source.calibrations]
        return source.digest(), source.keyframe_every, calibrations, self._networks.keyframe_digest

    def _analyse(self, progress: Progress | None, watch: Callable[[PipelineItem], None]) -> Iterator[AnalysedCycle]:
        """Yields each cycle once it is over."""
        pipeline, cycle = pipeline_for(self.source, _WATCHED_FPS, self._networks.denoise, **self._options), None
        self._follow(segmenter := pipeline.segmenter)
        for item in pipeline.run(self._counted_packets(progress)):
            if isinstance(item, Keyframe):
                self._note(item, cut_short=item.t_us > segmenter.clock_us)
                watch(item)
                if cycle:
                    yield cycle
                cycle = AnalysedCycle(item, deepcopy(pipeline.router.flicker_filter), pipeline.marks)
            else:
                watch(item)
        self.end_us, self.flicker_seconds = segmenter.clock_us, dict(segmenter.flicker.seconds)
        if cycle:
            yield cycle

    def _note(self, keyframe: Keyframe, cut_short: bool) -> None:
        self.blind_times.append((keyframe.blind_since_us, keyframe.t_us))
        self.whites.append(float(np.quantile(np.exp(sample(keyframe.log_intensity) + keyframe.offset), 0.997)))
        if keyframe.opening:
            self.openings_made.append(keyframe.opening.scores)
            self.cut_short = cut_short
        else:
            self.pictures.append(Cycle(keyframe.t_us, keyframe.t_us))
        if self.source.take and not cut_short:
            self.thumbnails.append(_thumbnail(keyframe))

    def _cycle(self, number: int) -> AnalysedCycle:
        with self._lock:
            if cycle := self._recent.get(number) or cache.load(self.run_id, number):
                return self._remember(number, cycle)
            # Each keyframe inherits from those before it, so the way to it is from the start.
            if self._remade_up_to >= number:
                anew = Analysis(self.source, self._networks, **self._options)
                self._remade = enumerate(anew._analyse(None, lambda _: None))
            for reached, cycle in self._remade:
                self._keep_cycle(reached, cycle)
                self._remade_up_to = reached
                if reached == number:
                    return cycle
        raise self.source.changed_error()

    def _keep_cycle(self, number: int, cycle: AnalysedCycle) -> None:
        if not self.source.changed():
            cache.store(cycle, self.run_id, number)
        if not self.source.growing:  # Nothing asks for it during a take.
            self._remember(number, cycle)

    def _remember(self, number: int, cycle: AnalysedCycle) -> AnalysedCycle:
        self._recent = dict([*self._recent.items(), (number, cycle)][-_CYCLES_IN_MEMORY:])
        return cycle
