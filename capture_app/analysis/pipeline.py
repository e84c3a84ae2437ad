"""From decoded events to what reconstruction needs. The window and every command run this one path."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from itertools import count, takewhile
from math import inf
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from capture_app.analysis.keyframes.contrast_thresholds import ContrastThresholds
from capture_app.analysis.keyframes.event_counts import EventCountImage
from capture_app.analysis.keyframes.maker import Keyframe, KeyframeMaker
from capture_app.analysis.keyframes.opening_collector import OpeningCollector
from capture_app.analysis.keyframes.room_light import without_light_change
from capture_app.analysis.motion_router import MotionRouter
from capture_app.analysis.segmentation.flicker import Flicker
from capture_app.analysis.segmentation.segmenter import Phase, PhaseChange, Segmenter
from drivers.errors import UserError
from drivers.formats.events import EventPacket, Events, Size

_MIN_FPS, _MAX_FPS = 0.01, 10_000
_REFINE_EVERY_US = 30_000
QUIET_END_US = 100_000  # A recording may go on for a little after its last event, as a trigger there shows.


class FrameRequest(NamedTuple):
    """A frame is due."""

    t_us: int
    phase: Phase


PipelineItem = Events | Keyframe | FrameRequest  # The events are motion events.
Change = tuple[int, PhaseChange | Flicker | None]
Mark = tuple[int, Phase | Flicker | None]  # From this time on the stream is in this phase, or flickers so.


def check_fps(fps: float) -> None:
    if not _MIN_FPS <= fps <= _MAX_FPS:
        raise UserError(f"--fps must be from {_MIN_FPS} to {_MAX_FPS}, not {fps:g}.")


def frame_times(fps: float, after_us: int, until_us: float = inf) -> Iterator[int]:
    """Yields the whole multiples of 1 / `fps` seconds."""
    interval_us = 1_000_000 / Fraction(float(fps)).limit_denominator(10_000)
    times = (round(frame * interval_us) for frame in count(after_us // interval_us + 1))
    return takewhile(lambda t_us: t_us <= until_us, times)


def changes_in(packet: EventPacket, segmenter: Segmenter) -> list[Change]:
    """Of phase and of flicker, in time order."""
    changes: list[Change] = [*((one.t_us, one) for one in segmenter.feed(packet)), *segmenter.flicker.changes]
    segmenter.flicker.changes.clear()
    return sorted(changes, key=itemgetter(0))


class BasePipeline(ABC):
    """Yields items in time order. They are the same however the stream was cut into packets.

    Each rests on earlier events only, but for `look_ahead`, which settles a doubtful opening.
    """

    def __init__(self, size: Size, segmenter: Segmenter) -> None:
        self.segmenter = segmenter
        self.router = MotionRouter(size)
        self.marks: list[Mark] = []  # Each keyframe begins a new list.
        self._size = size
        self._keyframe: Keyframe | None = None
        self._motion = EventCountImage(size)  # Since the keyframe.
        self._refine_us, self._moved = 0, False

    def run(self, packets: Iterable[EventPacket]) -> Iterator[PipelineItem]:
        for packet in packets:
            yield from self.feed(packet)
        yield from self.finish()

    @abstractmethod
    def feed(self, packet: EventPacket) -> Iterator[PipelineItem]: ...

    @abstractmethod
    def finish(self) -> Iterator[PipelineItem]: ...

    @abstractmethod
    def _refined_thresholds(self, t_us: int) -> ContrastThresholds: ...

    def _begin_hold(self, keyframe: Keyframe) -> Keyframe:
        self._keyframe, self._motion, self.marks = keyframe, EventCountImage(self._size), []
        self._refine_us, self._moved = keyframe.t_us + _REFINE_EVERY_US, False
        return keyframe

    def _count_motion(self, events: Events, until_us: int) -> None:
        """Refines the thresholds on a grid of times of its own, so that they do not depend on the frames asked for."""
        while (keyframe := self._keyframe) and (t_us := self._refine_us) <= until_us:
            earlier, events = events.split(t_us)
            self._motion.add(earlier)
            if self._moved or len(earlier):
                keyframe.refinements.append((t_us, self._refined_thresholds(t_us)))
            quiet_us = (int(events.t[0]) if len(events) else until_us) - t_us
            self._refine_us, self._moved = t_us + _REFINE_EVERY_US * (quiet_us // _REFINE_EVERY_US + 1), False
        self._motion.add(events)
        self._moved |= len(events) > 0


class AperturePipeline(BasePipeline):
    """Makes its keyframes from the iris's openings. Frames come at `fps`, or at the rising `times` if given."""

    def __init__(
        self,
        size: Size,
        fps: float,
        maker: KeyframeMaker,
        segmenter: Segmenter | None = None,
        times: Iterable[int] | None = None,
    ) -> None:
        """Pipelines on different pixels of one sensor may share a `segmenter`, and then `follow` it."""
        super().__init__(size, segmenter or Segmenter(size))
        self.router.set_flicker(self.segmenter.flicker.flicker)
        self._fps, self._maker, self._times = fps, maker, times
        self._frames: Iterator[int] | None = None
        self._next_frame_us: int | None = None
        self._keyframe_shown = True
        self._phase = Phase.MOTION
        self._openings = OpeningCollector(size)
        self._blind_since_us = 0

    def feed(self, packet: EventPacket) -> Iterator[PipelineItem]:
        yield from self.follow(packet.events, changes_in(packet, self.segmenter))

    def follow(self, events: Events, changes: Sequence[Change]) -> Iterator[PipelineItem]:
        if self._frames is None and len(events):
            first_us = int(events.t[0])
            given = (t_us for t_us in self._times or () if t_us > first_us)
            self._frames = frame_times(self._fps, first_us) if self._times is None else given
            self._next_frame_us = next(self._frames, None)
        for t_us, mark in self._marks(changes):
            earlier, events = events.split(t_us)
            yield from self._route(earlier, t_us)
            if isinstance(mark, PhaseChange):
                yield from self._enter(mark)
            elif isinstance(mark, int):
                yield self._frame_request(t_us)
            else:
                self.marks.append((t_us, mark))
                self.router.set_flicker(mark)
        yield from self._route(events, self.segmenter.clock_us)
        self._openings.forget(self.segmenter.settled_us)

    def finish(self) -> Iterator[PipelineItem]:
        for change in self.segmenter.finish():
            yield from self._enter(change)
        if self._next_frame_us is None:
            return
        if self._times is not None:
            rest = self._next_frame_us, *(self._frames or ())
            yield from (self._frame_request(t_us) for t_us in rest if t_us <= self.segmenter.clock_us + QUIET_END_US)
        elif not self._keyframe_shown:
            yield self._frame_request(self._next_frame_us)

    def _marks(self, changes: Sequence[Change]) -> Iterator[tuple[int, PhaseChange | Flicker | int | None]]:
        """Merges the changes of phase and of flicker with the frame times that the stream has reached."""
        pending = deque(changes)
        while (t_us := self._next_frame_us) is not None and t_us <= self.segmenter.clock_us:
            while pending and pending[0][0] <= t_us:
                yield pending.popleft()
            self._next_frame_us = next(self._frames or iter(()), None)
            yield t_us, t_us
        yield from pending

    def _frame_request(self, t_us: int) -> FrameRequest:
        self._keyframe_shown = True
        return FrameRequest(t_us, self._phase)

    def _refined_thresholds(self, t_us: int) -> ContrastThresholds:
        return self._maker.threshold_estimator.watch(self._split_motion(t_us)[0], t_us)

    def _split_motion(self, t_us: int) -> tuple[EventCountImage, np.ndarray | None]:
        since_us = self._keyframe.t_us if self._keyframe else 0
        if any(since_us < changed_us <= t_us for changed_us in self.segmenter.light_changes):
            return without_light_change(self._motion)
        return self._motion, None

    def _route(self, events: Events, until_us: int) -> Iterator[Events]:
        yield from self._counted([] if self._openings.add(events) else self.router.route(events, until_us))
        self._count_motion(Events.allocate(), until_us)

    def _counted(self, parts: list[Events]) -> Iterator[Events]:
        for part in parts:
            self._count_motion(part, int(part.t[-1]))
            yield part

    def _enter(self, change: PhaseChange) -> Iterator[PipelineItem]:
        router, self._phase = self.router, change.phase
        if not router.closing:
            self._blind_since_us = change.t_us
        if opening := self._openings.enter(change, closing := router.close()):
            router.closing, self._keyframe_shown = None, False
            if router.flicker_filter:
                router.flicker_filter.restart(closing.counts, opening.counts)
            motion, light_change = self._split_motion(self._blind_since_us)
            keyframe = self._maker.make(motion, self._blind_since_us, closing, opening, change.t_us, light_change)
            yield self._begin_hold(keyframe)
        else:
            self.marks.append((change.t_us, change.phase))
            yield from self._counted(router.resume(change.t_us) if change.phase is Phase.MOTION else [])
