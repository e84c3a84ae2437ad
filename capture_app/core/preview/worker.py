"""Runs the pipeline for the window. When it falls behind it sheds inference; only its feed may shed events."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing

from capture_app.acquisition.status import CaptureStatus
from capture_app.analysis.keyframes.maker import Keyframe
from capture_app.analysis.pipeline import FrameRequest, PipelineItem
from capture_app.analysis.segmentation.segmenter import Phase
from capture_app.common.priority import lower_priority
from capture_app.core.preview.background_scorer import BackgroundScorer
from capture_app.core.preview.composer import FPS, Composer, Publisher
from capture_app.core.preview.feeds import Discontinuity, Feed, RigFeed
from capture_app.core.preview.last_cycle import LastCycle
from capture_app.core.preview.snapshot import Snapshot
from capture_app.core.warm_up import warm_up
from capture_app.reconstruction.method import load_method
from capture_app.reconstruction.runtime.providers import default_providers
from capture_app.tuning.controller import ScheduleController
from drivers.errors import explain
from drivers.formats.events import EventPacket
from drivers.worker import Worker

_FRAME_US, _LIVE_FRAME_US = 1_000_000 // FPS, 1_000_000 // 60
_LONGEST_WAIT = 0.25  # For a frame, if the preview is behind or unwatched.
_CAUGHT_UP_US = 9000  # Two of the sensor's coarse steps of time.
_MAX_PENDING_EVENTS, _FEW_PENDING = 3_000_000, 3
_FRAMES_CAUGHT_UP = 2.4  # In a replay, a frame later than this is dropped.
_LONG_SEEK_US = 500_000  # Scoring the hold on the way would slow it.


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
        self.controller: ScheduleController | None = None  # The preview's threads call it, one at a time.
        self._status, self._out, self._yielding = status, Publisher(on_snapshot), yielding
        self.feed: Feed | None = None
        self.last_cycle = LastCycle()
        self.failed = False
        self.watched = True  # If not, it makes only a few frames a second.
        self._stopping = threading.Event()
        self.thread = Worker("preview", lambda: self._run(open_feed, model), self._fail)

    @property
    def snapshot(self) -> Snapshot:
        return self._out.snapshot

    def stop(self) -> None:
        self._stopping.set()

    def _run(self, open_feed: Callable[[], Feed], model_name: str) -> None:
        if self._yielding:
            lower_priority()
        publish = self._out.publish
        try:
            with closing(open_feed()) as feed, closing(self.last_cycle):
                warm_up(lambda message: publish(message=message))
                self._model = model = load_method(model_name)
                reduction = model.prepare(feed.size)
                with closing(BackgroundScorer()) as self._scorer:
                    reduced = f" at 1/{reduction} size" * (reduction > 1)
                    publish(gpu_unused=default_providers().gpu_unused)
                    publish(provider=model.provider + reduced, provider_note=model.provider_note, message="")
                    logging.getLogger(__name__).info("Previewing %s%s. %s", feed.size, reduced, model.provider_note)
                    self.feed = feed
                    while not self._stopping.is_set():
                        self._composer = Composer(feed, model, self._out, self._scorer, self.last_cycle)
                        self._follow_rig(feed) if isinstance(feed, RigFeed) else self._replay(feed)
        finally:
            if self.controller:
                self.controller.finish()

    def _fail(self, error: BaseException) -> None:
        self._out.publish(message=explain(error))
        self.failed = True

    def _follow_rig(self, feed: RigFeed) -> None:
        """Until events are lost. Each frame is made at the newest event, however many were due before it.

        From a closing until its keyframe is made, the pipeline runs on another thread, and this one goes on decoding
        and showing events. In motion, handing packets over would cost more than it gains.
        """
        composer, segmenter = self._composer, self._composer.pipeline.segmenter
        pending: deque[tuple[Future[None], int]] = deque()  # Each with its number of events.
        read_us = shown_us = -1
        with ThreadPoolExecutor(1, "keyframe") as beside:
            while not self._stopping.is_set() and not isinstance(packet := feed.read(), Discontinuity):
                self.last_cycle.serve(self._model)
                # A preview that is far behind would otherwise never take the pipeline back.
                overdue = segmenter.phase is Phase.MOTION and feed.lag_us(read_us) > _LONGEST_WAIT * 1e6
                while pending and (overdue or pending[0][0].done() or sum(n for _, n in pending) > _MAX_PENDING_EVENTS):
                    pending.popleft()[0].result()
                if packet is None:
                    continue
                composer.arrive(packet)
                if pending or segmenter.phase is not Phase.MOTION:
                    pending.append((beside.submit(self._take_live, packet), len(packet.events)))
                else:
                    self._take_live(packet)
                phase = Phase.OPENING if pending and segmenter.phase is Phase.MOTION else segmenter.phase
                read_us = max(read_us, packet.until_us, segmenter.clock_us)
                lag_us, waited = feed.lag_us(read_us), time.monotonic() - composer.shown_at
                frame_us = _LIVE_FRAME_US if phase is Phase.MOTION else _FRAME_US  # The keyframe needs the CPU more.
                due_us, caught_up = (shown_us // frame_us + 1) * frame_us, lag_us < _CAUGHT_UP_US
                in_time = caught_up or (phase is not Phase.MOTION and waited > frame_us / 1e6)
                if read_us >= due_us and ((in_time and self.watched) or waited > _LONGEST_WAIT):
                    dropped = max(round((read_us - shown_us) / _FRAME_US) - 1, 0) * (self.watched and shown_us >= 0)
                    composer.show(shown_us := read_us, phase, lag_us, dropped)
                    due_us = (shown_us // frame_us + 1) * frame_us
                composer.painter.forget(read_us - _FRAME_US)
                if phase is Phase.MOTION or len(pending) > _FEW_PENDING:  # Few large packets cost less than many.
                    feed.wait_for(due_us if due_us > read_us else read_us + _LIVE_FRAME_US * (not self.watched))
        for work, _ in pending:
            work.result()
        if not self._stopping.is_set():
            if self.controller:
                self.controller.events_lost()
            self._out.publish(stale=self.snapshot.live is not None)

    def _take_live(self, packet: EventPacket) -> None:
        composer, controller = self._composer, self.controller
        patient = bool(controller and controller.NEEDS_CLOSURES and not controller.done)
        for item, closure in composer.take(composer.pipeline.feed(packet), patient):
            if controller and isinstance(item, Keyframe):
                controller.add_keyframe(item, closure)
        composer.note_timeline()
        if controller and not controller.done and (status := self._status()):
            controller.steer(status, packet.until_us)

    def _replay(self, feed: Feed) -> None:
        """Until the user goes elsewhere."""
        composer = self._composer
        while not self._stopping.is_set():
            self.last_cycle.serve(self._model)
            match feed.read():
                case EventPacket() as packet:
                    composer.arrive(packet)
                    self._play(composer.pipeline.feed(packet), feed)
                case Discontinuity.END:
                    self._play(composer.pipeline.finish(), feed)
                    if (clock_us := composer.pipeline.segmenter.clock_us) >= 0 and self.snapshot.events is None:
                        composer.note_timeline()  # It is shorter than one frame.
                        composer.show(clock_us + 1, Phase.MOTION, 0)
                case Discontinuity.JUMP:
                    self._out.publish(live=None, keyframe=None, openings=(), triggers=0)
                    return

    def _play(self, items: Iterator[PipelineItem], feed: Feed) -> None:
        """Shows each frame when it is due, and returns early if the rest is no longer wanted."""
        composer = self._composer
        for request, _ in composer.take(items, patient=True):
            if not isinstance(request, FrameRequest):
                continue
            if feed.seeking and (feed.lag_us(request.t_us) or 0) > _LONG_SEEK_US:
                self._scorer.interrupt()
            while (lag_us := feed.lag_us(request.t_us)) is not None and lag_us < 0:
                self.last_cycle.serve(self._model)
                if self._stopping.wait(min(-lag_us / 1e6, 0.02)):
                    return
            if lag_us is None or self._stopping.is_set():
                return
            in_time = lag_us < _FRAME_US * feed.speed * (1 if feed.seeking else _FRAMES_CAUGHT_UP)
            overdue = not feed.seeking and time.monotonic() - composer.shown_at > _LONGEST_WAIT
            if (in_time and self.watched) or overdue:
                composer.note_timeline()
                composer.show(request.t_us, request.phase, lag_us)
            else:
                composer.painter.forget(request.t_us)
                if self.watched and not feed.seeking:
                    self._out.publish(dropped_frames=self.snapshot.dropped_frames + 1)
