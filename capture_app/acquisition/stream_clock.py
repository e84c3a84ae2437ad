"""Follows the sensor's time in the raw stream, and relates it to the host's."""

import numpy as np

from drivers.formats.events import Size
from drivers.formats.evt3 import TIME_HIGH, Evt3Decoder

_TIME_HIGH_US = 4096
_MAX_DRIFT = 2e-4  # Between two crystals.


class StreamClock:
    def __init__(self) -> None:
        self.now_us = -1  # The latest TIME_HIGH, with its wraps.
        self._decoder = Evt3Decoder(Size(1, 1))
        self._offset: float | None = None  # Host time minus sensor time.
        self._updated = 0.0

    def feed(self, words: np.ndarray, host_s: float) -> None:
        highs = words[words >> 12 == TIME_HIGH]
        self.now_us = self._decoder.feed(highs.tobytes()).until_us
        if self.now_us < 0 or not len(highs):
            return
        # Delivery only ever adds delay, so the least delayed chunk gives the best offset.
        offset = host_s - (self.now_us + _TIME_HIGH_US) / 1e6
        if self._offset is not None:
            offset = min(offset, self._offset + _MAX_DRIFT * (host_s - self._updated))
        self._offset, self._updated = offset, host_s

    def sensor_us(self, host_s: float) -> int:
        """Returns -1 until the stream has begun."""
        return -1 if self._offset is None else round((host_s - self._offset) * 1e6)

    def host_s(self, sensor_us: int) -> float:
        return sensor_us / 1e6 + (self._offset or 0.0)
