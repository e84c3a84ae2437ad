"""Makes keyframes from pictures, for recordings that have frames instead of openings."""

import numpy as np

from capture_app.processing.keyframes.event_counts import EventCountImage
from capture_app.processing.keyframes.maker import Keyframe
from capture_app.processing.keyframes.threshold_estimator import ThresholdEstimator
from capture_app.processing.keyframes.tone_curve import ToneCurve

DARK = 0.02  # Of white: below about this much light, a pixel's events no longer follow its logarithm.
CLIPPED = 250  # From here up, a picture no longer says how bright the scene was.


class FrameKeyframeMaker:
    """Their tone curve undoes their logarithm, so each keyframe shows as the picture that it was."""

    def __init__(self, gamma: float) -> None:
        values = np.linspace(0, 1, 256)
        apart = 0.5 * values * (gamma > 1)  # Or the deepest greys would share one log intensity.
        log_intensity = np.log1p(values**gamma / DARK) + apart
        self._log_intensity, self._tone = log_intensity.astype(np.float32), ToneCurve(log_intensity, values)
        self._measured: np.ndarray | None = None
        self.threshold_estimator = ThresholdEstimator()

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
