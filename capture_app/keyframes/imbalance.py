"""Learns by how much each pixel favours ON events over OFF ones. Left alone, that builds up as speckle."""

import cv2
import numpy as np

_MEMORY = np.float32(0.9)  # For each cycle.
_TELLING_TRAVEL = np.float32(3)  # In levels: here a pixel's evidence weighs as much as the belief that it is ordinary.
_MOST = 0.3
_NOTHING = np.zeros((), np.float32)


class Imbalance:
    def __init__(self) -> None:
        self._surplus = self._travel = self._new_surplus = self._new_travel = _NOTHING

    def add(self, surplus: np.ndarray, travel: np.ndarray) -> None:
        """Takes how far some events overshot the true change, and how far they went in all, up and down."""
        self._new_surplus, self._new_travel = self._new_surplus + surplus, self._new_travel + travel

    def conclude(self, shape: tuple[int, ...]) -> np.ndarray:
        """Ends a cycle. Returns the share of its travel that each pixel gains."""
        surplus, travel = self._new_surplus, self._new_travel
        if not surplus.ndim:
            return np.zeros(shape, np.float32)
        surplus -= cv2.medianBlur(surplus, 5)  # What neighbours share is the scene's doing.
        self._surplus = _MEMORY * self._surplus + np.clip(surplus, -_MOST * travel, _MOST * travel)
        self._travel = _MEMORY * self._travel + travel
        self._new_surplus = self._new_travel = _NOTHING
        return self._surplus * self._travel / (self._travel**2 + _TELLING_TRAVEL**2)
