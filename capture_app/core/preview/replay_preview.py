"""The preview of a recording. It sheds steps and frames to keep its pace, and never events."""

import time
from collections.abc import Iterator

from capture_app.analysis.keyframes.maker import Keyframe
from capture_app.analysis.pipeline import FrameRequest, PipelineItem
from capture_app.analysis.segmentation.segmenter import Phase
from capture_app.analysis.source_pipeline import pipeline_for
from capture_app.analysis.subsampling import Sampling
from capture_app.core.preview.composer import FPS, Composer
from capture_app.core.preview.context import LONGEST_WAIT, PreviewContext
from capture_app.core.preview.feeds import Discontinuity, ReplayFeed
from capture_app.core.preview.layer import Layer
from capture_app.core.preview.snapshot import HISTORY
from drivers.formats.events import EventPacket

_FRAME_US = 1_000_000 // FPS
_FRAMES_CAUGHT_UP = 2.4  # A frame later than this is dropped.
_HURRIED_STEP_US = 200_000  # Between frames that no one sees.
_SETTLING = 0.3  # Seconds for which a zoom must rest before the cycle is computed again for it.


def _sampled(item: PipelineItem, sampling: Sampling) -> PipelineItem:
    if isinstance(item, FrameRequest):
        return item
    return sampling.keyframe(item) if isinstance(item, Keyframe) else sampling.events(item)


class ReplayPreview:
    """Its keyframes are made from every pixel, as the exports' are."""

    def __init__(self, feed: ReplayFeed, context: PreviewContext) -> None:
        self._feed, self._context = feed, context
        self._pipeline = pipeline_for(feed.source, FPS / feed.speed, context.keyframe_method.denoise, HISTORY)
        self._composer = Composer(feed.size, self._pipeline.segmenter, context.out, context.last_cycle)
        self._wanted, self._wanted_since = context.samplings(feed.size), time.monotonic()
        self._composer.use([Layer(sampling, context.method) for sampling in self._wanted])
        context.out.publish(cpu_limited=context.resolution.limited)

    def run(self) -> None:
        """Until the user goes elsewhere."""
        composer, out = self._composer, self._context.out
        while not self._context.stopping.is_set():
            self._attend()
            match self._feed.read():
                case EventPacket() as packet:
                    composer.arrive(packet)
                    self._play(self._pipeline.feed(packet))
                case Discontinuity.END:
                    self._play(self._pipeline.finish())
                    if (clock_us := self._pipeline.segmenter.clock_us) >= 0 and out.snapshot.events is None:
                        composer.note_timeline()  # It is shorter than one frame.
                        composer.show(clock_us + 1, Phase.MOTION, 0)
                case Discontinuity.JUMP:
                    out.publish(layers=(), openings=(), triggers=0)
                    return

    def _attend(self) -> None:
        context, feed = self._context, self._feed
        context.last_cycle.serve(context.method)
        if (wanted := context.samplings(feed.size)) != self._wanted:
            self._wanted, self._wanted_since = wanted, time.monotonic()
        settled = time.monotonic() - self._wanted_since > _SETTLING and not feed.seeking
        if settled and wanted != tuple(layer.sampling for layer in self._composer.layers):
            feed.seek(feed.position_us or 0)

    def _play(self, items: Iterator[PipelineItem]) -> None:
        """Shows each frame when it is due, and returns early if the rest is no longer wanted."""
        context, feed, composer = self._context, self._feed, self._composer
        for item in items:
            for layer in composer.layers:
                composer.take(layer, _sampled(item, layer.sampling))
            if not isinstance(item, FrameRequest):
                continue
            while (lag_us := feed.lag_us(item.t_us)) is not None and lag_us < 0:
                self._attend()
                if context.stopping.wait(min(-lag_us / 1e6, 0.02)):
                    return
            if lag_us is None or context.stopping.is_set():
                return
            in_time = lag_us < _FRAME_US * feed.speed * (1 if feed.seeking else _FRAMES_CAUGHT_UP)
            overdue = time.monotonic() - composer.shown_at > LONGEST_WAIT
            shown = (in_time and context.watched) or (overdue and not feed.seeking)
            composer.advance(item.t_us if shown else item.t_us - item.t_us % _HURRIED_STEP_US)
            if shown:
                composer.note_timeline()
                composer.show(item.t_us, item.phase, lag_us)
            else:
                composer.painter.forget(item.t_us)
                if context.watched and not feed.seeking:
                    context.out.publish(dropped_frames=context.out.snapshot.dropped_frames + 1)
