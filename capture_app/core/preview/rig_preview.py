"""The preview of a live rig. It sheds pixels first, then steps, then frames. Only its feed sheds events."""

import time
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import replace
from functools import partial

from capture_app.analysis.keyframes.maker import Keyframe
from capture_app.analysis.pipeline import AperturePipeline, PipelineItem, changes_in
from capture_app.analysis.segmentation.segmenter import Phase
from capture_app.core.preview.background_scorer import BackgroundScorer
from capture_app.core.preview.composer import FPS, Composer
from capture_app.core.preview.context import LONGEST_WAIT, PreviewContext
from capture_app.core.preview.feeds import Discontinuity, RigFeed
from capture_app.core.preview.layer import Layer
from capture_app.core.preview.snapshot import HISTORY
from capture_app.schema.scores import Closure
from drivers.formats.events import EventPacket

_FRAME_US, _LIVE_FRAME_US = 1_000_000 // FPS, 16_000  # A little under a screen's 1/60 s, so that none is missed.
_CAUGHT_UP_US = 9000  # Two of the sensor's coarse steps of time.
_MAX_PENDING_EVENTS, _FEW_PENDING = 1_500_000, 3
_STEPS_TIMED, _NO_STEP = 1000, 0.001  # A call that is shorter found none due.


class RigPreview:
    """For one unbroken stream. Each frame is drawn at the newest event, while the network steps on another thread.

    From a closing until its keyframe is made, the pipelines run on a third, and the first goes on decoding and showing
    events. In motion, handing packets over would cost more than it gains.
    """

    def __init__(self, feed: RigFeed, context: PreviewContext, scorer: BackgroundScorer) -> None:
        self._feed, self._context, self._scorer = feed, context, scorer
        self._segmenter = feed.segmenter(HISTORY)
        self._composer = Composer(feed.size, self._segmenter, context.out, context.last_cycle)
        self._pipelines: dict[Layer, AperturePipeline] = {}
        self._coming: Sequence[Layer] = ()  # They take over with their first keyframe.
        self._steps, self._timed_since = list[float](), time.monotonic()
        self._noted_frame = -1
        scorer.interrupt()
        self._choose_layers()

    def run(self) -> None:
        """Until events are lost."""
        feed, context, composer, segmenter = self._feed, self._context, self._composer, self._segmenter
        pending: deque[tuple[Future[None], int]] = deque()  # Each with its number of events.
        read_us = shown_us = -1
        with ThreadPoolExecutor(1, "keyframe") as beside, ThreadPoolExecutor(1, "steps") as stepper:
            step = stepper.submit(lambda: None)
            while not context.stopping.is_set() and not isinstance(packet := feed.read(), Discontinuity):
                context.last_cycle.serve(context.method)
                # A preview that is far behind would otherwise never take the pipelines back.
                overdue = segmenter.phase is Phase.MOTION and feed.lag_us(read_us) > LONGEST_WAIT * 1e6
                while pending and (overdue or pending[0][0].done() or sum(n for _, n in pending) > _MAX_PENDING_EVENTS):
                    pending.popleft()[0].result()
                if packet is None:
                    continue
                composer.arrive(packet)
                if pending or segmenter.phase is not Phase.MOTION:
                    pending.append((beside.submit(self._take, packet), len(packet.events)))
                else:
                    self._take(packet)
                phase = Phase.OPENING if pending and segmenter.phase is Phase.MOTION else segmenter.phase
                read_us = max(read_us, packet.until_us, segmenter.clock_us)
                lag_us, waited = feed.lag_us(read_us), time.monotonic() - composer.shown_at
                frame_us = _LIVE_FRAME_US if phase is Phase.MOTION else _FRAME_US  # The keyframe needs the CPU more.
                due_us = (shown_us // frame_us + 1) * frame_us
                in_time = lag_us < _CAUGHT_UP_US or waited > _FRAME_US / 1e6
                if read_us >= due_us and ((in_time and context.watched) or waited > LONGEST_WAIT):
                    dropped = max(round((read_us - shown_us) / _FRAME_US) - 1, 0) * (context.watched and shown_us >= 0)
                    composer.show(shown_us := read_us, phase, lag_us, dropped)
                    due_us = (shown_us // frame_us + 1) * frame_us
                    if phase is Phase.MOTION and step.done():
                        step.result()
                        step = stepper.submit(self._step, read_us)
                composer.painter.forget(read_us - _FRAME_US)
                if len(pending) > _FEW_PENDING and lag_us < _CAUGHT_UP_US:  # Few large packets cost less than many.
                    wait([pending[-1][0]], _LIVE_FRAME_US / 1e6)
                elif phase is Phase.MOTION:
                    feed.wait_for(due_us if due_us > read_us else read_us + _LIVE_FRAME_US * (not context.watched))
        for work in (step, *(work for work, _ in pending)):
            work.result()

    def _step(self, t_us: int) -> None:
        started = time.monotonic()
        self._composer.advance(t_us)
        if (seconds := time.monotonic() - started) > _NO_STEP:
            self._steps.append(seconds)
        if len(self._steps) > _STEPS_TIMED:  # The iris may rest for hours.
            self._steps, self._timed_since = [], time.monotonic()

    def _take(self, packet: EventPacket) -> None:
        composer, controller, started = self._composer, self._context.controller, time.monotonic()
        if self._segmenter.phase is Phase.MOTION:
            self._choose_layers()
        changes = changes_in(packet, self._segmenter)
        if opened := any(getattr(change, "opened", None) for _, change in changes):
            self._use(self._coming)
        for layer, pipeline in self._pipelines.items():
            for item in pipeline.follow(layer.sampling.events(packet.events), changes):
                if layer in composer.layers:
                    composer.take(layer, item)
                if layer is composer.layers[0]:
                    self._assess(item)
        if opened:
            self._time_cycle(time.monotonic() - started)
        if changes or packet.until_us // _FRAME_US != self._noted_frame:  # An opening comes in many small packets.
            self._noted_frame = packet.until_us // _FRAME_US
            composer.note_timeline()
        if controller and not controller.done and (status := self._context.status()):
            controller.steer(status, packet.until_us)

    def _choose_layers(self) -> None:
        context, composer = self._context, self._composer
        wanted = context.samplings(self._feed.size)
        if wanted != tuple(layer.sampling for layer in self._coming):
            known = {layer.sampling: layer for layer in self._pipelines}
            self._coming = [known.get(sampling) or Layer(sampling, context.method) for sampling in wanted]
            self._pipelines = {
                layer: self._pipelines.get(layer)
                or self._feed.pipeline(FPS, context.keyframe_method.denoise, self._segmenter, layer.sampling)
                for layer in (*self._coming, *composer.layers)
            }
        if not composer.layers or not composer.layers[0].keyframe:
            self._use(self._coming)

    def _use(self, layers: Sequence[Layer]) -> None:
        if self._composer.layers and layers[0] is not self._composer.layers[0]:
            self._scorer.interrupt()
        self._composer.use(layers)
        self._pipelines = {layer: self._pipelines[layer] for layer in layers}
        self._context.out.publish(cpu_limited=self._context.resolution.limited)

    def _time_cycle(self, keyframe_seconds: float) -> None:
        pixels, now = sum(layer.sampling.size.pixels for layer in self._composer.layers), time.monotonic()
        self._context.resolution.timed(pixels, now - self._timed_since + _NO_STEP, self._steps.copy(), keyframe_seconds)
        self._steps, self._timed_since = [], now

    def _assess(self, item: PipelineItem) -> None:
        """For the closure score and the controller. While a take is recorded, its analyser gives the scores."""
        controller, status = self._context.controller, self._context.status()
        needed = bool(controller and controller.NEEDS_CLOSURES and not controller.done)
        if not isinstance(item, Keyframe):
            if needed or not (status and status.takes and status.takes[-1].recording):
                self._scorer.add(item, wait=needed)
            else:
                self._scorer.interrupt()
            return
        score = self._scorer.conclude(item)
        score.add_done_callback(partial(self._add_closure, item))
        if controller and controller.NEEDS_FULL_SIZE and item.anchor.shape != self._feed.size.shape:
            controller.events_lost()  # It began in this opening's blind time.
        elif controller:
            controller.add_keyframe(item, score.result() if needed else None)

    def _add_closure(self, keyframe: Keyframe, score: Future[Closure | None]) -> None:
        if not score.cancelled() and (closure := score.result()):
            with (out := self._context.out).lock:
                openings = out.snapshot.openings
                scored = (replace(one, closure_db=closure.db) if one is keyframe.opening else one for one in openings)
                out.publish(openings=tuple(scored))
