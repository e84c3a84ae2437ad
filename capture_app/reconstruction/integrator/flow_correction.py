"""Finds the errors that events pile up. They stay with their pixels, while the scene moves on."""

from collections.abc import Sequence

import cv2
import numpy as np

from capture_app.analysis.keyframes.intensity import sample
from capture_app.reconstruction.flow import FlowPreset, optical_flow

_EVERY_US = 250_000
_SHARE = 0.8  # Of a difference. The rest may be the earlier picture's error, or the flow's.
_TOLERANCE = 0.5  # In log intensity. A larger difference is something that has been covered or uncovered.
_SIGNIFICANT_SHIFT = 0.4  # In pixels.
_OUTSIDE = 99.0  # Nothing is like what lay outside the picture.
_MAX_DIFFERENCE = 6 * _TOLERANCE
_LARGE_PIXELS = 400_000
_CELL = 4


class FlowCorrector:
    """Acts only while the camera moves. Behind things that pass a still one, the keyframe is worth more."""

    def __init__(self, log_intensity: np.ndarray, t_us: int) -> None:
        self._earlier, self._t_us = log_intensity.copy(), t_us

    def correct(self, log_intensity: np.ndarray, anchor: np.ndarray, t_us: int) -> None:
        """Now and then, subtracts the error from the `log_intensity` and from the `anchor` that it rests on."""
        if abs(t_us - self._t_us) < _EVERY_US:
            return
        flow = _flow(log_intensity, self._earlier)
        if np.median(sample(shift := np.hypot(*cv2.split(flow)))) > _SIGNIFICANT_SHIFT / 2:
            error = _error(log_intensity, self._earlier, flow, shift)
            anchor -= error
            log_intensity -= error
        self._earlier[:], self._t_us = log_intensity, t_us


def _shrunk(plane: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    return cv2.resize(plane, shape[::-1], interpolation=cv2.INTER_AREA)


def _flow(log_intensity: np.ndarray, earlier: np.ndarray) -> np.ndarray:
    """Is smaller than the `log_intensity`, but counts in its pixels."""
    by = 4 if log_intensity.size > _LARGE_PIXELS else 2
    now, then = (
        _shrunk(plane, [max(side // by, 1) for side in log_intensity.shape]) for plane in (log_intensity, earlier)
    )
    low, high = np.quantile(sample(then), [0.01, 0.99])
    gain = 255 / (high - low + 0.5)
    now, then = (cv2.addWeighted(plane, gain, plane, 0, -gain * low, dtype=cv2.CV_8U) for plane in (now, then))
    return by * optical_flow(now, then, FlowPreset.ULTRAFAST)


def _error(log_intensity: np.ndarray, earlier: np.ndarray, flow: np.ndarray, shift: np.ndarray) -> np.ndarray:
    """How far the `log_intensity` differs from the `earlier` one of the same things, where motion explains the rest."""
    size, cells = log_intensity.shape[::-1], [max(side // _CELL, 1) for side in log_intensity.shape]
    moved = cv2.remap(
        earlier, cv2.resize(flow, size), None, cv2.INTER_LINEAR | cv2.WARP_RELATIVE_MAP, borderValue=(_OUTSIDE,)
    )
    difference = np.clip(np.subtract(log_intensity, moved, out=moved), -_MAX_DIFFERENCE, _MAX_DIFFERENCE, out=moved)
    misfit = cv2.GaussianBlur(_shrunk(np.square(difference), cells), (3, 3), 0.5)
    trust = np.minimum(_shrunk(shift, cells) / _SIGNIFICANT_SHIFT, 1) / (1 + (misfit / _TOLERANCE**2) ** 2)
    # Flow spills over from one thing to the next. There, standing still may be the better explanation.
    change = cv2.blur(_shrunk((log_intensity - earlier) ** 2, cells), (3, 3))
    trust *= _SHARE * change / (change + cv2.blur(misfit, (3, 3)) + 1e-6)
    shared = np.sum(trust * _shrunk(difference, cells)) / (trust.sum() + 1e-3)  # That is a change of light.
    difference -= shared
    difference *= cv2.resize(trust, size)
    return difference
