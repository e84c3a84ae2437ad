"""Decodes the records of a DAT file."""

import numpy as np

from drivers.events.batch import TRIGGER, Batch, Events
from drivers.events.decoder import Decoder


class DatDecoder(Decoder):
    word = np.dtype([("t", "<u4"), ("address", "<u4")])
    x_bits, y_bits = 14, 14

    def _initial_state(self, start_us: int) -> np.ndarray:
        return np.array([start_us], np.int64)

    def _decode(self, words: np.ndarray, last: bool) -> tuple[int, Batch]:
        t, address = words["t"].astype(np.int64), words["address"]
        if len(t):
            # The time overflows every 71.6 minutes. Any other step back is taken as it comes.
            before = int(self._state[0]) if self._state[0] >= 0 else int(t[0])
            overflows = np.diff(t, prepend=before & 0xFFFFFFFF) < -0xF0000000
            t += ((before >> 32) + np.cumsum(overflows)) << 32
            self._state[0] = t[-1]
        x = (address & ((1 << self.x_bits) - 1)).astype(np.uint16)
        y = (address >> self.x_bits & ((1 << self.y_bits) - 1)).astype(np.uint16)
        events = Events(t, x, y, (address >> (self.x_bits + self.y_bits) & 1).astype(np.uint8))
        inside = (x < self.size.width) & (y < self.size.height)
        if not inside.all():
            events = events[inside]
        until_us = int(events.t[-1]) if len(events) else -1
        return len(words), Batch(events, np.empty(0, TRIGGER), until_us, len(words) - len(events))


class OldDatDecoder(DatDecoder):
    """The layout before version 2."""

    x_bits, y_bits = 9, 8
