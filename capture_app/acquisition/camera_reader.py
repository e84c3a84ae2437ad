"""Reads the camera in whole words, and notices when it falls silent or behind."""

import logging
from collections import deque

import numpy as np

from capture_app.acquisition.stream_clock import StreamClock
from drivers.cameras.base import Camera
from drivers.clock import Clock
from drivers.errors import DeviceError
from drivers.formats.stale import StaleFilter, stale_note

_MAX_SILENCE = 3.0  # The sensor sends time words even in the dark.
_MAX_BACKLOG_US = 15_000_000  # Metavision queues without limit, so memory would run out.
_MAX_BACKLOG_BYTES = 8 << 30  # The backlog grows on while it is being written out.


class CameraReader:
    def __init__(self, camera: Camera, clock: Clock) -> None:
        self.stream = StreamClock()
        self._camera, self._clock = camera, clock
        self._spare_byte = b""
        self._stale = StaleFilter()
        self._heard: float | None = None
        self.total_bytes = 0
        self._latest: deque[tuple[int, int]] = deque(maxlen=1000)  # The sensor's time and the total, after each read.

    @property
    def backlog_us(self) -> int:
        return max(self.stream.sensor_us(self._clock.now()) - self.stream.now_us, 0)

    def read(self, timeout: float) -> np.ndarray:
        words, now = self._take(data := self._camera.read(timeout)), self._clock.now()
        if data or self._heard is None:
            self._heard = now
        if now - self._heard > _MAX_SILENCE:
            raise DeviceError("The camera has stopped sending. Check its USB cable.")
        return words

    @property
    def overloaded(self) -> bool:
        return self.backlog_us > _MAX_BACKLOG_US

    @property
    def out_of_memory(self) -> bool:
        """Whether the backlog has grown too large to hold, at the latest data rate."""
        then_us, then_bytes = self._latest[0]
        rate = (self.total_bytes - then_bytes) / max(self.stream.now_us - then_us, 4096)
        return rate * self.backlog_us > _MAX_BACKLOG_BYTES

    def finish(self) -> np.ndarray:
        return self._take(self._camera.finish(), last=True)

    def _take(self, data: bytes, last: bool = False) -> np.ndarray:
        data = self._spare_byte + data
        words = np.frombuffer(data, "<u2", len(data) // 2)
        self._spare_byte = data[words.nbytes :]
        words = self._stale.feed(words, self._clock.now(), last)
        if self._stale.skipped_events and not self.total_bytes:
            logging.getLogger(__name__).info(stale_note(self._stale.skipped_events))
        self.total_bytes += words.nbytes
        if len(words):
            self.stream.feed(words, self._clock.now())
            self._latest.append((self.stream.now_us, self.total_bytes))
        return words
