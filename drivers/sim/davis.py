"""A simulated DAVIS: long exposures with gaps between them, and events."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from drivers.datasets.base import FrameEventRecording
from drivers.formats.events import EventPacket, Events, Size
from drivers.formats.reader import Bookmark
from drivers.sim.optics import Optics
from drivers.sim.scene import Scene
from drivers.sim.sensor import STEP_US, SensorModel
from drivers.sim.shoot import iris_curve, shoot

_EXPOSURE_US, _GAP_US = 100_000, 18_000  # A DAVIS346 needs that gap, whatever the exposure.


class SimulatedDavis(FrameEventRecording):
    encoding, gamma, window = "simulated", 1.0, 1

    def __init__(self, size: Size, scene: Scene, seconds: float, model: SensorModel) -> None:
        """`scene` must be able to go back in time."""
        super().__init__(Path())
        self.size, self._scene = size, scene
        starts = range(_GAP_US, round(seconds * 1e6) - _EXPOSURE_US, _EXPOSURE_US + _GAP_US)
        self.exposure_spans = [(start, start + _EXPOSURE_US) for start in starts]
        self.frame_times = [start + _EXPOSURE_US // 2 for start in starts]
        self._pictures = [np.round(255 * self.expose(*span)).astype(np.uint8) for span in self.exposures]
        self._packets = list(shoot(size, scene, iris_curve([]), seconds, model, Optics(asymmetry=0)))

    def expose(self, start_us: int, end_us: int) -> np.ndarray:
        """Returns the true mean light."""
        times = np.arange(start_us + STEP_US / 2, end_us, STEP_US) / 1e6
        return sum((self._scene.render(t) for t in times), np.zeros(self.size.shape, np.float32)) / len(times)

    def originals(self) -> Iterator[np.ndarray]:
        return iter(self._pictures)

    def events(self) -> Iterator[Events]:
        return (packet.events for packet in self._packets)

    def read(self, start: Bookmark | None = None) -> Iterator[tuple[EventPacket, Bookmark]]:
        for events, packet in zip(self.events(), self._packets, strict=False):
            yield replace(packet, events=events), Bookmark(0, packet.until_us)
