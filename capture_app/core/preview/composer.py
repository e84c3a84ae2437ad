"""Turns the pipeline's items into snapshots. When a frame is made is for its caller to say."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from itertools import takewhile

import numpy as np

from capture_app.analysis.keyframes.maker import Keyframe
from capture_app.analysis.keyframes.scores import OpeningReport
from capture_app.analysis.pipeline import FrameRequest, PipelineItem
from capture_app.analysis.segmentation.segmenter import Phase
from capture_app.common.allocator import release_freed_memory
from capture_app.core.preview.background_scorer import BackgroundScorer
from capture_app.core.preview.event_image import EventPainter
from capture_app.core.preview.feeds import Feed
from capture_app.core.preview.last_cycle import LastCycle
from capture_app.core.preview.snapshot import HISTORY, Snapshot
from capture_app.reconstruction.frame import keyframe_picture
from capture_app.reconstruction.method import Method
from capture_app.reconstruction.render import LiveRenderer
from capture_app.schema.scores import Closure
from drivers.formats.events import EventPacket, Events

FPS = 30  # Of the pipeline's requests. A longer step than one of these counts as dropped frames.

_OPENINGS_KEPT = 40


class Publisher:
    """Any thread may publish."""

    def __init__(self, on_snapshot: Callable[[Snapshot], None]) -> None:
        self.snapshot, self._on_snapshot, self.lock = Snapshot(), on_snapshot, threading.RLock()

    def publish(self, **changes: object) -> None:
        with self.lock:
            self.snapshot = replace(self.snapshot, **changes)  # type: ignore[arg-type]
            self._on_snapshot(self.snapshot)


class Composer:
    """For one unbroken stream. `arrive`, and `show` of a held picture, may run beside the other methods."""

    def __init__(
        self, feed: Feed, model: Method, out: Publisher, scorer: BackgroundScorer, last_cycle: LastCycle
    ) -> None:
        self._out, self._scorer, self._last_cycle, self._gamma = out, scorer, last_cycle, model.gamma
        self.pipeline = feed.pipeline(FPS / feed.speed, model.denoise, HISTORY)
        self.painter, self._live = EventPainter(feed.size), LiveRenderer(model)
        self._rates = np.zeros((0, 3))
        self._timeline: dict[str, object] = {}
        self.shown_at = time.monotonic()
        last_cycle.interrupt()
        scorer.interrupt()

    def arrive(self, packet: EventPacket) -> None:
        self.painter.add(packet.events)
        if len(packet.triggers):
            self._out.publish(triggers=self._out.snapshot.triggers + len(packet.triggers))

    def take(self, items: Iterator[PipelineItem], patient: bool) -> Iterator[tuple[PipelineItem, Closure | None]]:
        """Passes the items on. Only a `patient` caller gets each keyframe's closure: others see it published later."""
        for item in items:
            self._last_cycle.add(item)
            closure = None
            if isinstance(item, Keyframe):
                closure = self._begin(item, patient)
            elif isinstance(item, Events):
                self._scorer.add(item, patient)
                self._live.feed(item)
            else:
                self._scorer.add(item, patient)
            yield item, closure

    def note_timeline(self) -> None:
        segmenter, known_us = self.pipeline.segmenter, self._rates[-1, 0] if len(self._rates) else -1
        fresh = list(takewhile(lambda row: row[0] > known_us, reversed(segmenter.rates)))
        self._rates = np.concatenate([self._rates, np.reshape(fresh[::-1], (-1, 3))])[-len(segmenter.rates) :]
        cycles = tuple(replace(cycle) for cycle in segmenter.cycles[-60:])
        self._timeline = {"flicker": segmenter.flicker.flicker, "rates": self._rates, "cycles": cycles}

    def show(self, t_us: int, phase: Phase, lag_us: int, dropped: int = 0) -> None:
        """Outside motion the picture is held, and only the events and the timeline move on."""
        started, changes = time.monotonic(), {**self._timeline, "events": self.painter.paint(t_us)}
        if phase is Phase.MOTION and (frame := self._live.feed(FrameRequest(t_us, phase))):
            changes["live"] = frame.picture
        self.shown_at = time.monotonic()
        changes["delay_us"] = lag_us + round((self.shown_at - started) * 1e6)
        self._out.publish(t_us=t_us, phase=phase, dropped_frames=self._out.snapshot.dropped_frames + dropped, **changes)

    def _begin(self, keyframe: Keyframe, patient: bool) -> Closure | None:
        opening, score = keyframe.opening, self._scorer.conclude(keyframe)
        closure = score.result() if patient else None
        with self._out.lock:
            self._out.publish(
                keyframe=keyframe_picture(keyframe),
                keyframe_us=keyframe.t_us,
                live=keyframe_picture(keyframe, self._gamma),
                tone=keyframe.tone,
                openings=(*self._out.snapshot.openings, _scored(opening, closure))[-_OPENINGS_KEPT:] if opening else (),
                stale=False,
            )
        if opening and not patient:
            score.add_done_callback(partial(self._add_closure, opening.middle_us))
        self._live.feed(keyframe)  # Only now: setting up its pass would delay the picture.
        release_freed_memory()
        return closure

    def _add_closure(self, middle_us: int, score: Future[Closure | None]) -> None:
        if not score.cancelled() and (closure := score.result()):
            with self._out.lock:
                openings = self._out.snapshot.openings
                self._out.publish(
                    openings=tuple(_scored(one, closure) if one.middle_us == middle_us else one for one in openings)
                )


def _scored(opening: OpeningReport, closure: Closure | None) -> OpeningReport:
    return replace(opening, closure_db=closure.db if closure else None)
