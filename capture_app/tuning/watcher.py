"""Flies a pilot without a window."""

from capture_app.capture.commands import Send
from capture_app.capture.engine import Engine
from capture_app.capture.ring import Ring
from capture_app.keyframes.maker import Denoiser, Keyframe, undenoised
from capture_app.preview.feeds import Break, RigFeed
from capture_app.tuning.pilot import Pilot
from drivers.errors import DeviceError

_LOOKS_PER_SECOND = 1
_MOST_BYTES = 1 << 20


def sender(engine: Engine) -> Send:
    return lambda command, /, *args, **kwargs: command(engine, *args, **kwargs)


class Watcher:
    def __init__(self, engine: Engine, ring: Ring, pilot: Pilot, denoise: Denoiser = undenoised) -> None:
        """`ring` is the one that the engine writes to."""
        self._engine, self._pilot, self._denoise = engine, pilot, denoise
        self._feed = RigFeed(ring, engine.status().camera, engine.calibration)
        self._pipeline = self._feed.pipeline(_LOOKS_PER_SECOND, denoise, 0)

    def turn(self) -> None:
        """Looks at what has arrived, or naps."""
        batch = self._feed.read(_MOST_BYTES)
        if isinstance(batch, Break):
            self._pipeline = self._feed.pipeline(_LOOKS_PER_SECOND, self._denoise, 0)
            self._pilot.lost_sight()
        elif batch:
            for item in self._pipeline.feed(batch):
                if isinstance(item, Keyframe):
                    self._pilot.see(item)
            self._pilot.steer(self._engine.status(), batch.until_us)

    def check(self) -> None:
        if fault := self._engine.status().fault:
            raise DeviceError(fault)
