"""Makes keyframes from pictures, for recordings that have frames instead of openings."""

import numpy as np

from capture_app.processing.keyframes.event_counts import EventCountImage
from capture_app.processing.keyframes.intensity import sample
from capture_app.processing.keyframes.maker import Keyframe
from capture_app.processing.keyframes.threshold_estimator import ThresholdEstimator
from capture_app.processing.keyframes.tone_curve import ToneCurve

DARK = 0.02  # Of white: below about this much light, a pixel's events no longer follow its logarithm.
_ENCODED_GAMMA = 2.2
_ODDS_QUANTILES, _ODDS = (0.25, 0.95), (3.64, 2.2, 1.97)  # A logistic fit to the training photos, exposed at random.
CLIPPED = 250  # From here up, a picture no longer says how bright the scene was.


def likely_gamma(picture: np.ndarray) -> float:
    """A picture that is linear in light has more of its pixels in the dark. In doubt, this lies between the two.

    Events then refine the curve's slope and its shadows, as they do for any keyframe.
    """
    levels = np.log((np.quantile(sample(picture), _ODDS_QUANTILES) + 2) / 257)
    return float(_ENCODED_GAMMA ** (1 / (1 + np.exp(-np.dot(_ODDS, [1, *levels])))))


def frame_log_intensity(values: np.ndarray, gamma: float) -> np.ndarray:
    """Takes values of which 1 is white."""
    apart = 0.5 * values * min(max(gamma - 1, 0) / (_ENCODED_GAMMA - 1), 1)  # Or the deepest greys would merge.
    return np.log1p(values**gamma / DARK) + apart


class BlankKeyframe(Keyframe):
    """Stands in where a recording has no keyframe. Its picture says nothing."""


class FrameKeyframeMaker:
    """Their tone curve undoes their logarithm, so each keyframe shows as the picture that it was."""

    def __init__(self, gamma: float | None) -> None:
        self._gamma = gamma
        self._measured: np.ndarray | None = None
        self.threshold_estimator = ThresholdEstimator(measured=False)

    def make(self, picture: np.ndarray, motion: EventCountImage, t_us: int, blind_since_us: int) -> Keyframe:
        self._gamma, values = self._gamma or likely_gamma(picture), np.linspace(0, 1, 256)
        tone = ToneCurve(frame_log_intensity(values, self._gamma), values)
        log_intensity = tone.log_intensity.astype(np.float32)[picture]
        earlier, self._measured = self._measured, np.where(picture < CLIPPED, log_intensity, np.float32(np.nan))
        if earlier is not None:
            self.threshold_estimator.compare(earlier, self._measured, motion)
        thresholds, imbalance = self.threshold_estimator.begin(self._measured)
        return Keyframe(
            t_us,
            log_intensity,
            log_intensity,
            blind_since_us,
            log_intensity,
            tone,
            thresholds,
            log_intensity,
            imbalance,
        )
