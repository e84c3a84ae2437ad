"""Measures what one event is worth, in levels, from the stream itself."""

from typing import NamedTuple

import cv2
import numpy as np

from capture_app.keyframes.levels import sample

_USUAL = 0.25
_COUNTED_SHARE = 0.7  # Of a pixel's brightness. The rest is missing because a brighter pixel fell less far.
_PIXELS_PER_WITNESS = 50  # Neighbouring pixels are far from independent.


class Thresholds(NamedTuple):
    off: float = _USUAL
    on: float = _USUAL

    def change(self, counts: np.ndarray) -> np.ndarray:
        return counts[1] * np.float32(self.on) - counts[0] * np.float32(self.off)


def from_opening(level: np.ndarray, opening: np.ndarray, closing: np.ndarray) -> Thresholds:
    """A brighter pixel makes more events, and an opening undoes its closing."""
    opening, closing = sample(opening), sample(closing)
    rise, fall = opening[1] - opening[0], closing[0] - closing[1]
    counted = rise >= 3
    if counted.mean() < 0.2:
        return Thresholds()
    smooth = sample(cv2.blur(level, (3, 3)))[counted]
    rise, fall = rise[counted], fall[counted]
    doubt = 0.3  # The usual value counts as much as a scene with this variance of levels.
    slope = np.cov(smooth, rise, bias=True)[0, 1] / _COUNTED_SHARE
    on = 1 / float(np.clip((slope + doubt / _USUAL) / (smooth.var() + doubt), 2, 8))
    bright = smooth >= np.median(smooth)  # Dark pixels are still catching up when the opening ends.
    rise, fall = rise[bright].mean(), fall[bright].mean()
    return Thresholds(on * float(np.clip(rise / fall, 0.6, 1.7)) if fall > 0.5 * rise else on, on)


def from_motion(change: np.ndarray, counts: np.ndarray, prior: Thresholds) -> Thresholds:
    """Fits the events between two keyframes to the `change` between them. With little motion, `prior` stands."""
    # Pixels differ in their thresholds. Unless that is averaged out, a fit shrinks both towards zero.
    change, off, on = (sample(cv2.blur(plane.astype(np.float32), (5, 5))) for plane in (change, *counts))
    moved = off + on >= 3
    change, off, on = change[moved], off[moved], on[moved]
    fitted = prior
    for _ in range(4):
        predicted = fitted.on * on - fitted.off * off
        # Hot pixels and ghosts count for little.
        weights = 1 / (0.05 + 0.002 * (on + off) + (predicted - change) ** 2) / _PIXELS_PER_WITNESS
        travelled = fitted.on * on + fitted.off * off
        tilt = np.log(fitted.on / fitted.off / (prior.on / prior.off)) / 2
        lean = (weights @ (travelled * (change - predicted)) - tilt / 0.05**2) / (weights @ travelled**2 + 1 / 0.05**2)
        # Both sides are noisy, so the gain makes their sizes equal instead of regressing one on the other.
        gain = np.sqrt(fitted.on * fitted.off / (prior.on * prior.off))
        scale = np.sqrt((weights @ change**2 + 1 / 0.2**2) / (weights @ predicted**2 + (gain / 0.2) ** 2))
        fitted = Thresholds(*np.clip(scale * np.exp([-lean, lean]) * fitted, 0.05, 1.0).tolist())
    return fitted
