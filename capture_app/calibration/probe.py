"""Moves the iris and watches what the camera sees, on one thread."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from capture_app.acquisition.camera_reader import CameraReader
from capture_app.acquisition.rig import RigDevices
from capture_app.analysis.segmentation.ticks import TICK, TICK_US
from drivers.formats.events import Events
from drivers.formats.evt3 import Evt3Decoder


class StepResponse(NamedTuple):
    net: np.ndarray  # ON minus OFF events per pixel, for each tick since the command.
    done: float  # Seconds from the command until the lens was still.

    @property
    def total(self) -> float:
        return float(self.net.sum())

    def between(self, start: float, end: float) -> float:
        return float(self.net[round(start / TICK) : round(end / TICK)].sum())


class IrisProbe:
    def __init__(self, rig: RigDevices) -> None:
        self._rig = rig
        self._reader = CameraReader(rig.camera, rig.clock)
        self._decoder = Evt3Decoder(rig.camera.info.size)
        roi = rig.camera.info.settings.roi
        self._pixels = (roi.size if roi else rig.camera.info.size).pixels
        self._read_until(lambda: self._reader.stream.now_us >= 0)
        self.rest(0.3)

    def move(self, position: int, settle: float = 0.15) -> StepResponse:
        clock, lens = self._rig.clock, self._rig.lens
        commanded = clock.now()
        start_us = self._reader.stream.sensor_us(commanded)
        net: np.ndarray = np.zeros(0)

        def count(events: Events) -> None:
            nonlocal net
            events = events[events.t >= start_us]
            ticks = np.bincount((events.t - start_us) // TICK_US, 2.0 * events.p - 1, minlength=len(net))
            net = ticks + np.pad(net, (0, len(ticks) - len(net)))

        lens.move(position)
        self._read_until(lambda: not lens.moving(), count)
        done = clock.now() - commanded
        self.rest(settle, count)
        return StepResponse(net / self._pixels, done)

    def rest(self, seconds: float, listener: Callable[[Events], None] | None = None) -> None:
        stream = self._reader.stream
        end_us = stream.sensor_us(self._rig.clock.now() + seconds)
        self._read_until(lambda: stream.now_us >= end_us, listener)

    def finish(self, position: int) -> None:
        """Parks the iris. The camera goes first: it may have failed, and a simulated one holds time up until read."""
        self._rig.camera.close()
        self._rig.lens.park(position, self._rig.clock)

    def _read_until(self, done: Callable[[], bool], listener: Callable[[Events], None] | None = None) -> None:
        while not done():
            events = self._decoder.feed(self._reader.read(0.002).tobytes()).events
            if listener and len(events):
                listener(events)
