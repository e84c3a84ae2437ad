"""Notices light that flickers with the mains."""

import numpy as np

from capture_app.processing.segmentation.ticks import TICK

_BLOCK = 100  # Ticks.
_MAINS_HZ, _BETWEEN_HZ = (100, 120), (70, 150)
_WAVES = np.hanning(_BLOCK) * np.exp(2j * np.pi * TICK * np.outer([*_MAINS_HZ, *_BETWEEN_HZ], np.arange(_BLOCK)))
_MIN_AMPLITUDE = 1.0  # In events for each pixel and second.


class FlickerMeter:
    def __init__(self) -> None:
        self.flickering = False
        self.seconds = 0.0  # For how long it has, in all.
        self._waiting = np.zeros((0, 2))
        self._run = 0

    def feed(self, rates: np.ndarray) -> None:
        """Takes the OFF and the ON rate, by tick."""
        self._waiting = np.concatenate([self._waiting, rates])
        while len(self._waiting) >= _BLOCK:
            block, self._waiting = self._waiting[:_BLOCK], self._waiting[_BLOCK:]
            amplitudes = np.abs(_WAVES @ (block[:, 1] - block[:, 0])) * 4 / _BLOCK
            # A texture that passes at the right speed has such a rhythm too, but in few of its events.
            found = amplitudes[:2].max() > max(_MIN_AMPLITUDE, 5 * amplitudes[2:].max(), 0.6 * block.sum() / _BLOCK)
            self._run = min(max(self._run + (1 if found else -1), 0), 4)
            self.flickering = self._run >= 2
            self.seconds += _BLOCK * TICK * found
