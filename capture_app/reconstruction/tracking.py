"""Finds the errors that events pile up. They stay with their pixels, while the scene moves on."""

from collections.abc import Sequence

import cv2
import numpy as np

from capture_app.keyframes.levels import sample
from capture_app.reconstruction.flow import Effort, optical_flow

_EVERY_US = 250_000
_SHARE = 0.8  # Of a difference. The rest may be the earlier picture's error, or the flow's.
_TOLERANCE = 0.5  # In levels. A larger difference is something that has been covered or uncovered.
_TELLING_SHIFT = 0.4  # In pixels.
_OUTSIDE = 99.0  # Nothing is like what lay outside the picture.
_LARGEST = 6 * _TOLERANCE
_LARGE_PIXELS = 400_000
_CELL = 4


class Tracker:
    """Acts only while the camera moves. Behind things that pass a still one, the keyframe is worth more."""

    def __init__(self, levels: np.ndarray, t_us: int) -> None:
        self._earlier, self._t_us = levels.copy(), t_us

    def correct(self, levels: np.ndarray, anchor: np.ndarray, t_us: int) -> None:
        """Now and then, takes what is wrong with the `levels` off them and off the `anchor` that they rest on."""
        if abs(t_us - self._t_us) < _EVERY_US:
            return
        flow = _flow(levels, self._earlier)
        if np.median(sample(shift := np.hypot(*cv2.split(flow)))) > _TELLING_SHIFT / 2:
            error = _error(levels, self._earlier, flow, shift)
            anchor -= error
            levels -= error
        self._earlier[:], self._t_us = levels, t_us


def _shrunk(plane: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    return cv2.resize(plane, shape[::-1], interpolation=cv2.INTER_AREA)


def _flow(levels: np.ndarray, earlier: np.ndarray) -> np.ndarray:
    """Is smaller than the `levels`, but counts in their pixels."""
    by = 4 if levels.size > _LARGE_PIXELS else 2
    now, then = (_shrunk(plane, [max(side // by, 1) for side in levels.shape]) for plane in (levels, earlier))
    low, high = np.quantile(sample(then), [0.01, 0.99])
    gain = 255 / (high - low + 0.5)
    now, then = (cv2.addWeighted(plane, gain, plane, 0, -gain * low, dtype=cv2.CV_8U) for plane in (now, then))
    return by * optical_flow(now, then, Effort.LEAST)


def _error(levels: np.ndarray, earlier: np.ndarray, flow: np.ndarray, shift: np.ndarray) -> np.ndarray:
    """How far the `levels` differ from the `earlier` ones of the same things, where motion explains the rest."""
    size, cells = levels.shape[::-1], [max(side // _CELL, 1) for side in levels.shape]
    moved = cv2.remap(
        earlier, cv2.resize(flow, size), None, cv2.INTER_LINEAR | cv2.WARP_RELATIVE_MAP, borderValue=(_OUTSIDE,)
    )
    difference = np.clip(np.subtract(levels, moved, out=moved), -_LARGEST, _LARGEST, out=moved)
    misfit = cv2.GaussianBlur(_shrunk(np.square(difference), cells), (3, 3), 0.5)
    trust = np.minimum(_shrunk(shift, cells) / _TELLING_SHIFT, 1) / (1 + (misfit / _TOLERANCE**2) ** 2)
    # Flow spills over from one thing to the next. There, standing still may be the better explanation.
    change = cv2.blur(_shrunk((levels - earlier) ** 2, cells), (3, 3))
    trust *= _SHARE * change / (change + cv2.blur(misfit, (3, 3)) + 1e-6)
    shared = np.sum(trust * _shrunk(difference, cells)) / (trust.sum() + 1e-3)  # That is a change of light.
    difference -= shared
    difference *= cv2.resize(trust, size)
    return difference
