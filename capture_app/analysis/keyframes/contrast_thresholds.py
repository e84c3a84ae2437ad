"""The contrast thresholds: the change of log intensity that each event stands for."""

from typing import NamedTuple

import cv2
import numpy as np

from capture_app.analysis.keyframes.intensity import sample

SHADE_BELOW, SHADE_SLOPE = 1.5, 0.5

_USUAL, _MAX_THRESHOLD = 0.25, 1.5
_MEASURED_SIGMA = 0.3
_COUNTED_SHARE = 0.7  # Of a pixel's brightness. The rest is missing because a brighter pixel fell less far.


def shade(log_intensity: np.ndarray) -> np.ndarray:
    """About 1 for a pixel that stayed silent in the opening, and 0 for any that fired in its first half."""
    return np.maximum(SHADE_BELOW - log_intensity, 0) * SHADE_SLOPE


class ContrastThresholds(NamedTuple):
    """They are in the keyframes' log intensity, so they also take up any error in its exponent."""

    off: float = _USUAL
    on: float = _USUAL
    shadow: float = 0.0  # How much darker than they seem shaded pixels are: the exponent changes as the iris stops.

    def change(self, counts: np.ndarray) -> np.ndarray:
        return counts[1] * np.float32(self.on) - counts[0] * np.float32(self.off)

    def variation(self, counts: np.ndarray) -> np.ndarray:
        return counts[1] * np.float32(self.on) + counts[0] * np.float32(self.off)

    def linear(self, log_intensity: np.ndarray) -> np.ndarray:
        """Puts a keyframe's log intensity on the scale that events add to."""
        return log_intensity - np.float32(self.shadow) * shade(log_intensity)

    def scaled(self, gain: float, asymmetry: float = 0.0) -> "ContrastThresholds":
        off, on = np.clip(gain * np.exp([-asymmetry, asymmetry]) * self[:2], 0.05, _MAX_THRESHOLD).tolist()
        return ContrastThresholds(off, on, self.shadow)


class Estimate(NamedTuple):
    """Thresholds, with the standard deviations of their log gain, their asymmetry and their `shadow`."""

    thresholds: ContrastThresholds
    gain_sigma: float
    asymmetry_sigma: float
    shadow_sigma: float

    @property
    def measured(self) -> bool:
        """If not, it may be out by several times."""
        return self.gain_sigma < _MEASURED_SIGMA

    def with_gain(self, log_gain: float, sigma: float) -> "Estimate":
        """Takes evidence that it is out by this much."""
        step, left = _weighed(log_gain, sigma, self.gain_sigma)
        return self._replace(thresholds=self.thresholds.scaled(np.exp(step)), gain_sigma=left)

    def with_asymmetry(self, asymmetry: float, sigma: float) -> "Estimate":
        step, left = _weighed(asymmetry, sigma, self.asymmetry_sigma)
        return self._replace(thresholds=self.thresholds.scaled(1, step), asymmetry_sigma=left)


def _weighed(error: float, sigma: float, prior_sigma: float) -> tuple[float, float]:
    """Returns how far to move, and the standard deviation that is left."""
    share = prior_sigma**2 / (prior_sigma**2 + sigma**2)
    return float(share * error), float(share**0.5 * sigma)


FIRST_GUESS = Estimate(ContrastThresholds(), 0.2, 0.05, 0.25)  # With how well an opening alone knows them.
ANY_SENSOR = Estimate(ContrastThresholds(0.35, 0.35), 0.45, 0.14, 0.4)


def from_opening(log_i: np.ndarray, opening: np.ndarray, closing: np.ndarray) -> ContrastThresholds:
    """A brighter pixel makes more events, and an opening undoes its closing."""
    opening, closing = sample(opening), sample(closing)
    rise, fall = opening[1] - opening[0], closing[0] - closing[1]
    counted = rise >= 3
    if counted.mean() < 0.2:
        return ContrastThresholds()
    smooth = sample(cv2.blur(log_i, (3, 3)))[counted]
    rise, fall = rise[counted], fall[counted]
    prior_variance = 0.3  # The usual value counts as much as a scene with this variance of log intensity.
    slope = np.cov(smooth, rise, bias=True)[0, 1] / _COUNTED_SHARE
    on = 1 / float(np.clip((slope + prior_variance / _USUAL) / (smooth.var() + prior_variance), 2, 8))
    bright = smooth >= np.median(smooth)  # Dark pixels are still catching up when the opening ends.
    rise, fall = rise[bright].mean(), fall[bright].mean()
    return ContrastThresholds(on * float(np.clip(rise / fall, 0.6, 1.7)) if fall > 0.5 * rise else on, on)
