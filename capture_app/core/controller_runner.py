"""Runs a schedule controller without a window."""

from capture_app.acquisition.commands import Send
from capture_app.acquisition.engine import CaptureEngine
from capture_app.acquisition.ring_buffer import RingBuffer
from capture_app.analysis.keyframes.maker import Denoiser, Keyframe, undenoised
from capture_app.analysis.pipeline import AperturePipeline
from capture_app.analysis.subsampling import Sampling
from capture_app.common.progress import Progress
from capture_app.core.preview.feeds import Discontinuity, RigFeed
from capture_app.quality.scoring import ClosureScorer
from capture_app.tuning.controller import ScheduleController
from drivers.errors import DeviceError

_MAX_BYTES = 1 << 20


def sender(engine: CaptureEngine) -> Send:
    return lambda command, /, *args, **kwargs: command(engine, *args, **kwargs)


class ControllerRunner:
    def __init__(
        self, engine: CaptureEngine, ring: RingBuffer, controller: ScheduleController, denoise: Denoiser | None = None
    ) -> None:
        """`ring` is the one that the engine writes to."""
        self._engine, self._controller = engine, controller
        self._feed = RigFeed(ring, engine.status, engine.calibrations)
        self._scorer = ClosureScorer() if controller.NEEDS_CLOSURES else None
        self._denoise = denoise or (self._scorer.denoise if self._scorer else undenoised)
        self._pipeline = self._new_pipeline()

    def _new_pipeline(self) -> AperturePipeline:
        return self._feed.pipeline(1, self._denoise, self._feed.segmenter(), Sampling.whole(self._feed.size))

    def turn(self) -> None:
        """Processes what has arrived, or sleeps briefly."""
        packet = self._feed.read(_MAX_BYTES)
        if isinstance(packet, Discontinuity):
            self._pipeline = self._new_pipeline()
            self._controller.events_lost()
            if self._scorer:
                self._scorer.interrupt()
        elif packet:
            for item in self._pipeline.feed(packet):
                closure = self._scorer.feed(item) if self._scorer else None
                if isinstance(item, Keyframe):
                    self._controller.add_keyframe(item, closure)
            self._controller.steer(self._engine.status(), packet.until_us)

    def run(self, progress: Progress) -> None:
        """Until the controller is done. An interrupted one puts the rig back as it found it."""
        try:
            while not self._controller.done:
                self.turn()
                self.check()
                progress(self._controller.share)
        finally:
            self._controller.finish()

    def check(self) -> None:
        if fault := self._engine.status().fault:
            raise DeviceError(fault)
