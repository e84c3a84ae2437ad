"""Learns by how much each pixel favours ON events over OFF ones. Left alone, that builds up as speckle."""

import cv2
import numpy as np

_MEMORY = np.float32(0.9)  # For each cycle.
_PRIOR_VARIATION = np.float32(3)  # Here a pixel's own events weigh as much as the prior of no imbalance.
_MAX_SHARE = 0.3
_NOTHING = np.zeros((), np.float32)


class ImbalanceEstimator:
    def __init__(self) -> None:
        self._surplus = self._variation = self._new_surplus = self._new_variation = _NOTHING

    def add(self, surplus: np.ndarray, variation: np.ndarray) -> None:
        """Takes how far some events overshot the true change, and their total variation: up plus down."""
        self._new_surplus, self._new_variation = self._new_surplus + surplus, self._new_variation + variation

    def conclude(self, shape: tuple[int, ...]) -> np.ndarray:
        """Ends a cycle. Returns the share of its total variation that each pixel gains."""
        surplus, variation = self._new_surplus, self._new_variation
        if not surplus.ndim:
            return np.zeros(shape, np.float32)
        surplus -= cv2.medianBlur(surplus, 5)  # What neighbours share is the scene's doing.
        self._surplus = _MEMORY * self._surplus + np.clip(surplus, -_MAX_SHARE * variation, _MAX_SHARE * variation)
        self._variation = _MEMORY * self._variation + variation
        self._new_surplus = self._new_variation = _NOTHING
        return self._surplus * self._variation / (self._variation**2 + _PRIOR_VARIATION**2)
