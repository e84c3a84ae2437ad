"""Reads the camera in whole words, and notices when it falls silent or behind."""

import numpy as np

from capture_app.capture.stream_clock import StreamClock
from drivers.cameras.base import Camera
from drivers.clock import Clock
from drivers.errors import DeviceError

_LONGEST_SILENCE = 3.0  # The sensor sends time words even in the dark.
_MOST_BACKLOG_US = 15_000_000  # Metavision queues without limit, so memory would run out.


class Intake:
    def __init__(self, camera: Camera, clock: Clock) -> None:
        self.stream = StreamClock()
        self._camera, self._clock = camera, clock
        self._spare_byte = b""
        self._heard: float | None = None
        self.total_bytes = 0

    @property
    def backlog_us(self) -> int:
        return max(self.stream.sensor_us(self._clock.now()) - self.stream.now_us, 0)

    def read(self, timeout: float) -> np.ndarray:
        words, now = self._take(self._camera.read(timeout)), self._clock.now()
        if len(words) or self._heard is None:
            self._heard = now
        if now - self._heard > _LONGEST_SILENCE:
            raise DeviceError("The camera has stopped sending. Check its USB cable.")
        return words

    def check_backlog(self) -> None:
        if self.backlog_us > _MOST_BACKLOG_US:
            raise DeviceError("This computer cannot keep up with the camera. Raise the thresholds or set a region.")

    def finish(self) -> np.ndarray:
        return self._take(self._camera.finish())

    def _take(self, data: bytes) -> np.ndarray:
        data = self._spare_byte + data
        words = np.frombuffer(data, "<u2", len(data) // 2)
        self._spare_byte = data[words.nbytes :]
        self.total_bytes += words.nbytes
        if len(words):
            self.stream.feed(words, self._clock.now())
        return words
