"""A camera that plays a clip in real time. It takes the real one's place in the capture process."""

import os
import time
from collections.abc import Iterator
from itertools import cycle as repeated
from pathlib import Path

from benchmarks.speed.clips import HIGHS, SIZE, cycle, looped
from capture_app.acquisition import rig
from drivers.cameras.base import BIAS_RANGES, CameraInfo, CameraSettings
from drivers.lenses.base import Lens
from drivers.sim.motor import TRAVEL

FLOOD = "flood"  # Closings and openings without a pause, played faster than they happened.
SCENE, FOLDER = "AE2VID_BENCHMARK_SCENE", "AE2VID_BENCHMARK_FOLDER"  # Variables that tell the capture process.
STARTED, PLAYED = "started", "played"  # Files: the host's time at the stream's start, and the parts that were sent.

_FLOOD_BYTES_PER_SECOND = 420e6
_FLOOD_HIGHS = range(42, 104)
_CLOSING_HIGH, _HOLD_HIGH = 41, 200


def clip_of(scene: str) -> Path:
    return cycle("objects" if scene == FLOOD else scene)


class ReplayCamera:
    """It goes to the clip's closing when the lens is told to close, and otherwise repeats the hold."""

    temperature, overflows = None, 0

    def __init__(self, scene: str, folder: Path) -> None:
        self.info = CameraInfo("replay", "Replay", "0", *SIZE, CameraSettings(), BIAS_RANGES, {})
        self._flood, self._folder, self._closing = scene == FLOOD, folder, False
        self._played = (folder / PLAYED).open("w")
        self._parts = looped(clip_of(scene), repeated(_FLOOD_HIGHS) if self._flood else self._order())
        next(self._parts)
        self._started, self._sent = 0.0, 0
        Lens.on_move = self._hear

    def read(self, timeout: float) -> bytes:
        t_us, data = next(self._parts)
        if not self._started:
            self._started = time.perf_counter()
            (self._folder / STARTED).write_text(str(self._started))
        self._sent += len(data)
        due = self._sent / _FLOOD_BYTES_PER_SECOND if self._flood else t_us / 1e6
        time.sleep(max(self._started + due - time.perf_counter(), 0))
        return data

    def configure(self, settings: CameraSettings) -> None:
        pass

    def finish(self) -> bytes:
        return b""

    def close(self) -> None:
        self._played.close()

    def _hear(self, position: int, speed: int) -> None:
        self._closing |= position == TRAVEL.closed

    def _order(self) -> Iterator[int]:
        high = _HOLD_HIGH
        while True:
            print(high, file=self._played)
            yield high
            high = (high + 1) % HIGHS
            if self._closing:
                high, self._closing = _CLOSING_HIGH, False
            elif high == _CLOSING_HIGH:
                high = _HOLD_HIGH


def install() -> None:
    rig._open_attached = lambda choice: ReplayCamera(os.environ[SCENE], Path(os.environ[FOLDER]))
