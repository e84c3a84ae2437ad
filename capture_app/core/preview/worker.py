"""Runs the pipeline for the window. When it falls behind it sheds inference; only its feed may shed events."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from itertools import takewhile

import numpy as np

from capture_app.acquisition.status import CaptureStatus
from capture_app.common.priority import lower_priority
from capture_app.core.preview.event_image import paint
from capture_app.core.preview.feeds import Discontinuity, Feed
from capture_app.core.preview.last_cycle import LastCycle
from capture_app.core.warm_up import warm_up
from capture_app.processing.keyframes.maker import Keyframe
from capture_app.processing.keyframes.scores import OpeningReport
from capture_app.processing.keyframes.tone_curve import ToneCurve
from capture_app.processing.pipeline import FrameRequest, PipelineItem
from capture_app.processing.segmentation.flicker import Flicker
from capture_app.processing.segmentation.segmenter import Cycle, Phase
from capture_app.quality.closure_scorer import ClosureScorer
from capture_app.reconstruction.causal import CausalReconstructor, prepare
from capture_app.reconstruction.providers import default_providers
from capture_app.reconstruction.runtime import Model
from capture_app.tuning.controller import ScheduleController
from drivers.errors import explain
from drivers.formats.events import EventPacket, Events
from drivers.worker import Worker

FPS = 30
HISTORY = 12.0

_FRAME_US = 1_000_000 // FPS
_FRAMES_CAUGHT_UP = 2.4  # A frame later than this is dropped.
_OPENINGS_KEPT = 40
_LONG_SEEK_US = 500_000  # Scoring the hold on the way would slow it.


@dataclass(frozen=True)
class Snapshot:
    t_us: int = 0
    phase: Phase = Phase.MOTION
    live: np.ndarray | None = None
    events: np.ndarray | None = None
    keyframe: np.ndarray | None = None
    keyframe_us: int = 0
    tone: ToneCurve | None = None
    openings: tuple[OpeningReport, ...] = ()  # The latest, oldest first.
    flicker: Flicker | None = None
    stale: bool = False  # Events were lost since the keyframe.
    rates: np.ndarray = field(default_factory=lambda: np.zeros((0, 3)))  # Rows of t_us, OFF and ON, per pixel.
    cycles: tuple[Cycle, ...] = ()
    delay_us: int = 0
    dropped_frames: int = 0
    triggers: int = 0  # Edges so far.
    provider: str = ""
    provider_note: str = ""  # Why the model runs where it does.
    gpu_unused: bool = False
    message: str = "Starting…"


class Preview:
    """The window reads `snapshot`, which is replaced whole and never changed."""

    def __init__(
        self,
        open_feed: Callable[[], Feed],
        model: str,
        status: Callable[[], CaptureStatus | None] = lambda: None,
        on_snapshot: Callable[[Snapshot], None] = lambda _: None,
        yielding: bool = True,
    ) -> None:
        """Beside an engine in the same process it must not be `yielding`: at a low priority it can sit on the GIL."""
        self.snapshot = Snapshot()
        self.controller: ScheduleController | None = None  # It runs on this thread.
        self._status, self._on_snapshot, self._yielding = status, on_snapshot, yielding
        self.feed: Feed | None = None
        self.last_cycle = LastCycle()
        self.failed = False
        self.watched = True  # If not, it makes only a few frames a second.
        self._stopping = threading.Event()
        self.thread = Worker("preview", lambda: self._run(open_feed, model), self._fail)

    def stop(self) -> None:
        self._stopping.set()

    def _publish(self, **changes: object) -> None:
        self.snapshot = replace(self.snapshot, **changes)  # type: ignore[arg-type]
        self._on_snapshot(self.snapshot)

    def _run(self, open_feed: Callable[[], Feed], model_name: str) -> None:
        if self._yielding:
            lower_priority()
        try:
            with closing(open_feed()) as feed, closing(self.last_cycle):
                warm_up(lambda message: self._publish(message=message))
                self._model = model = Model(model_name)
                self._reduction = prepare(model, feed.size)
                self._scorer = ClosureScorer(feed.size)
                reduced = f" at 1/{self._reduction} size" * (self._reduction > 1)
                self._publish(gpu_unused=default_providers().gpu_unused)
                self._publish(provider=model.provider + reduced, provider_note=model.provider_note, message="")
                logging.getLogger(__name__).info("Previewing %s%s. %s", feed.size, reduced, model.provider_note)
                self.feed = feed
                self._play(feed)
        finally:
            if self.controller:
                self.controller.finish()

    def _fail(self, error: BaseException) -> None:
        self._publish(message=explain(error))
        self.failed = True

    def _play(self, feed: Feed) -> None:
        self._restart(feed)
        while not self._stopping.is_set():
            self.last_cycle.serve(self._model)
            match feed.read():
                case EventPacket() as packet:
                    self._unpainted.append(packet.events)
                    if len(packet.triggers):
                        self._publish(triggers=self.snapshot.triggers + len(packet.triggers))
                    self._take_all(self._pipeline.feed(packet), feed)
                    if (controller := self.controller) and not controller.done and (status := self._status()):
                        controller.steer(status, packet.until_us)
                case Discontinuity.END:
                    self._take_all(self._pipeline.finish(), feed)
                    if self._unpainted and self.snapshot.events is None:  # Shorter than one frame.
                        self._show(FrameRequest(self._pipeline.segmenter.clock_us + 1, Phase.MOTION), feed, 0)
                case Discontinuity.LOST:
                    self._restart(feed)
                    if self.controller:
                        self.controller.events_lost()
                    self._publish(stale=self.snapshot.live is not None)
                case Discontinuity.JUMP:
                    self._restart(feed)
                    self._publish(live=None, keyframe=None, openings=(), triggers=0)

    def _restart(self, feed: Feed) -> None:
        self._pipeline = feed.pipeline(FPS / feed.speed, self._model.denoise, HISTORY)
        self._live = CausalReconstructor(self._model, self._reduction)
        self._unpainted: deque[Events] = deque()
        self._rates = np.zeros((0, 3))
        self._shown_at = time.monotonic()
        self.last_cycle.interrupt()
        self._scorer.interrupt()

    def _take_all(self, items: Iterator[PipelineItem], feed: Feed) -> None:
        for item in items:
            if not self._take(item, feed):
                return

    def _take(self, item: PipelineItem, feed: Feed) -> bool:
        """Returns False if the rest of the packet is no longer wanted."""
        self.last_cycle.add(item)
        closure = self._scorer.feed(item)
        if feed.seeking and isinstance(item, FrameRequest) and (feed.lag_us(item.t_us) or 0) > _LONG_SEEK_US:
            self._scorer.interrupt()
        if not isinstance(item, FrameRequest):
            list(self._live.feed(item))
            if isinstance(item, Keyframe):
                opening = item.opening and replace(item.opening, closure_db=closure.db if closure else None)
                openings = (*self.snapshot.openings, opening)[-_OPENINGS_KEPT:] if opening else ()
                live = self._live
                self._publish(
                    keyframe=live.keyframe,
                    keyframe_us=item.t_us,
                    live=live.picture,
                    tone=item.tone,
                    openings=openings,
                    stale=False,
                )
                if self.controller:
                    self.controller.add_keyframe(item, closure)
            return True
        while (lag_us := feed.lag_us(item.t_us)) is not None and lag_us < 0:
            self.last_cycle.serve(self._model)
            if self._stopping.wait(min(-lag_us / 1e6, 0.02)):
                return False
        if lag_us is None or self._stopping.is_set():
            return False
        in_time = lag_us < _FRAME_US * feed.speed * (1 if feed.seeking else _FRAMES_CAUGHT_UP)
        if (in_time and self.watched) or (not feed.seeking and time.monotonic() - self._shown_at > 0.25):
            self._show(item, feed, lag_us)
        else:
            self._events_until(item.t_us)
            if self.watched and not feed.seeking:
                self._publish(dropped_frames=self.snapshot.dropped_frames + 1)
        return True

    def _show(self, request: FrameRequest, feed: Feed, lag_us: int) -> None:
        started = time.monotonic()
        frame = next(self._live.feed(request), None)
        painted = paint(self._events_until(request.t_us), feed.size)
        self._shown_at = time.monotonic()
        self._publish(
            t_us=request.t_us,
            phase=request.phase,
            live=frame.picture if frame else self.snapshot.live,
            events=painted,
            flicker=self._pipeline.segmenter.flicker.flicker,
            rates=self._rate_history(),
            cycles=tuple(replace(cycle) for cycle in self._pipeline.segmenter.cycles[-60:]),
            delay_us=lag_us + round((self._shown_at - started) * 1e6),
        )

    def _events_until(self, t_us: int) -> list[Events]:
        parts = []
        while self._unpainted:
            earlier, later = self._unpainted.popleft().split(t_us)
            parts.append(earlier)
            if len(later):
                self._unpainted.appendleft(later)
                break
        return parts

    def _rate_history(self) -> np.ndarray:
        rates = self._pipeline.segmenter.rates
        known_us = self._rates[-1, 0] if len(self._rates) else -1
        fresh = list(takewhile(lambda row: row[0] > known_us, reversed(rates)))
        self._rates = np.concatenate([self._rates, np.reshape(fresh[::-1], (-1, 3))])[-len(rates) :]
        return self._rates
