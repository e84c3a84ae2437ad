"""The pipeline for recordings whose keyframes are pictures."""

from collections.abc import Iterable, Iterator
from heapq import merge
from itertools import islice
from typing import NamedTuple

import numpy as np

from capture_app.analysis.keyframes.contrast_thresholds import ContrastThresholds
from capture_app.analysis.keyframes.from_frames import FrameKeyframeMaker
from capture_app.analysis.pipeline import BasePipeline, FrameRequest, PipelineItem
from capture_app.analysis.segmentation.segmenter import Phase, Segmenter
from drivers.formats.events import EventPacket, Events, Size


class ReferenceFrame(NamedTuple):
    t_us: int
    picture: np.ndarray


class Closing(NamedTuple):
    """Events count for nothing from here to the next reference frame."""

    t_us: int


class FramePipeline(BasePipeline):
    def __init__(
        self,
        size: Size,
        gamma: float,
        marks: Iterable[ReferenceFrame | Closing],
        output_times: Iterable[int],
        history: float = 0.0,
    ) -> None:
        """A request at a reference frame's own time belongs to the window that this frame ends, if there is one."""
        super().__init__(size, Segmenter(size, history))
        self._maker = FrameKeyframeMaker(gamma)
        frames = (FrameRequest(t_us, Phase.MOTION) for t_us in output_times)
        marks = iter(marks)
        self._marks: Iterator[FrameRequest | ReferenceFrame | Closing] = merge(
            list(islice(marks, 1)), frames, marks, key=lambda mark: mark.t_us
        )
        self._next = next(self._marks, None)
        self._blind_since_us: int | None = -1

    def feed(self, packet: EventPacket) -> Iterator[PipelineItem]:
        self.segmenter.feed(packet)  # For the rates, and to put the times in order.
        events = packet.events
        while self._next and self._next.t_us <= packet.until_us:
            earlier, events = events.split(self._next.t_us)
            yield from self._route(earlier, self._next.t_us)
            yield from self._pass_mark()
        yield from self._route(events, self.segmenter.clock_us)

    def finish(self) -> Iterator[PipelineItem]:
        while self._next:
            yield from self._pass_mark()

    def _route(self, events: Events, until_us: int) -> Iterator[Events]:
        if self._blind_since_us is None:
            self._count_motion(events, until_us)
            if len(events):
                yield events

    def _refined_thresholds(self, t_us: int) -> ContrastThresholds:
        return self._maker.threshold_estimator.watch(self._motion, t_us)

    def _pass_mark(self) -> Iterator[PipelineItem]:
        mark, self._next = self._next, next(self._marks, None)
        if isinstance(mark, Closing):
            self._blind_since_us = mark.t_us
            self.marks.append((mark.t_us + 1, Phase.CLOSING))  # A frame at its own time still sees motion.
        elif isinstance(mark, ReferenceFrame):
            blind_since_us = mark.t_us if self._blind_since_us is None else self._blind_since_us
            self._blind_since_us = None
            yield self._begin_hold(self._maker.make(mark.picture, self._motion, mark.t_us, blind_since_us))
        elif mark:
            phase = Phase.MOTION if self._blind_since_us is None else Phase.CLOSING
            yield FrameRequest(mark.t_us, phase)
