"""A simulated DAVIS: long exposures with gaps between them, and events."""

from collections.abc import Iterator
from itertools import count
from pathlib import Path

import numpy as np

from drivers.datasets.base import LINEAR, FrameEventRecording, StoredFrames
from drivers.datasets.containers import ContainerReader
from drivers.formats.events import EventPacket, Events, Size
from drivers.formats.reader import Bookmark
from drivers.sim.optics import Optics
from drivers.sim.scene import Scene
from drivers.sim.sensor import STEP_US, SensorModel
from drivers.sim.shoot import iris_curve, shoot

_EXPOSURE_US, _GAP_US = 100_000, 18_000  # A DAVIS346 needs that gap, whatever the exposure.


class _Filmed(ContainerReader):
    encoding = "simulated"

    def __init__(self, packets: list[EventPacket]) -> None:
        super().__init__(Path())
        self._filmed = packets

    def _packets(self, start: Bookmark) -> Iterator[tuple[EventPacket, int]]:
        return zip(self._filmed, count(1))


class SimulatedDavis(FrameEventRecording):
    def __init__(self, size: Size, scene: Scene, seconds: float, model: SensorModel) -> None:
        """`scene` must be able to go back in time."""
        self.size, self._scene = size, scene
        starts = range(_GAP_US, round(seconds * 1e6) - _EXPOSURE_US, _EXPOSURE_US + _GAP_US)
        spans = [(start, start + _EXPOSURE_US) for start in starts]
        pictures = [np.round(255 * self.expose(*span)).astype(np.uint8) for span in spans]
        frames = StoredFrames([sum(span) // 2 for span in spans], pictures.__iter__, LINEAR, exposure_spans=spans)
        packets = list(shoot(size, scene, iris_curve([]), seconds, model, Optics(asymmetry=0)))
        self.events = Events.join([packet.events for packet in packets])
        super().__init__(_Filmed(packets), size, frames)

    def expose(self, start_us: int, end_us: int) -> np.ndarray:
        """Returns the true mean light."""
        times = np.arange(start_us + STEP_US / 2, end_us, STEP_US) / 1e6
        return sum((self._scene.render(t) for t in times), np.zeros(self.size.shape, np.float32)) / len(times)
