"""Makes keyframes from pictures, for recordings that have frames instead of openings."""

import numpy as np

from capture_app.processing.keyframes.event_counts import EventCountImage
from capture_app.processing.keyframes.maker import Keyframe
from capture_app.processing.keyframes.threshold_estimator import ThresholdEstimator
from capture_app.processing.keyframes.tone_curve import ToneCurve

DARK = 0.02  # Of white: below about this much light, a pixel's events no longer follow its logarithm.
_MIDDLING_GAMMA = 1.4
CLIPPED = 250  # From here up, a picture no longer says how bright the scene was.


def frame_log_intensity(values: np.ndarray, gamma: float | None) -> np.ndarray:
    """Takes values of which 1 is white. An unknown gamma is put between the usual ones, and events refine that."""
    gamma = gamma or _MIDDLING_GAMMA
    apart = 0.5 * values * (gamma > 1)  # Or the deepest greys would share one log intensity.
    return np.log1p(values**gamma / DARK) + apart


class BlankKeyframe(Keyframe):
    """Stands in where a recording has no keyframe. Its picture says nothing."""


class FrameKeyframeMaker:
    """Their tone curve undoes their logarithm, so each keyframe shows as the picture that it was."""

    def __init__(self, gamma: float | None) -> None:
        values = np.linspace(0, 1, 256)
        log_intensity = frame_log_intensity(values, gamma)
        self._log_intensity, self._tone = log_intensity.astype(np.float32), ToneCurve(log_intensity, values)
        self._measured: np.ndarray | None = None
        self.threshold_estimator = ThresholdEstimator(measured=False)

    def make(self, picture: np.ndarray, motion: EventCountImage, t_us: int, blind_since_us: int) -> Keyframe:
        log_intensity = self._log_intensity[picture]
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
            self._tone,
            thresholds,
            log_intensity,
            imbalance,
        )
