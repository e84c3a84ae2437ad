"""Makes keyframes from pictures, for recordings that have frames instead of openings."""

import numpy as np

from capture_app.analysis.keyframes.event_counts import EventCountImage
from capture_app.analysis.keyframes.gamma import frame_log_intensity, measured
from capture_app.analysis.keyframes.maker import Keyframe
from capture_app.analysis.keyframes.tone_curve import ToneCurve
from capture_app.analysis.sensor_model import ThresholdEstimator


class BlankKeyframe(Keyframe):
    """Stands in where a recording has no keyframe. Its picture says nothing."""


class FrameKeyframeMaker:
    """Their tone curve undoes their logarithm, so each keyframe shows as the picture that it was."""

    def __init__(self, gamma: float) -> None:
        self._gamma, values = gamma, np.linspace(0, 1, 256)
        self._tone = ToneCurve(frame_log_intensity(values, gamma), values)
        self._earlier: np.ndarray | None = None
        self.threshold_estimator = ThresholdEstimator(openings=False)

    def make(self, picture: np.ndarray, motion: EventCountImage, t_us: int, blind_since_us: int) -> Keyframe:
        gamma, tone = self._gamma, self._tone
        log_intensity, known = tone.log_intensity.astype(np.float32)[picture], measured(picture, gamma)
        if self._earlier is not None:
            self.threshold_estimator.compare(measured(self._earlier, gamma), known, motion)
        earlier, self._earlier = self._earlier, picture
        thresholds, imbalance = self.threshold_estimator.begin(known)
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
            earlier_picture=earlier,
        )
