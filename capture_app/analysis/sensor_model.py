"""One estimate of the sensor, carried from keyframe to keyframe. Evidence moves it as far as it determines it."""

import cv2
import numpy as np

from capture_app.analysis.keyframes.contrast_thresholds import ANY_SENSOR, FIRST_GUESS, ContrastThresholds, Estimate
from capture_app.analysis.keyframes.event_counts import EventCountImage
from capture_app.analysis.keyframes.imbalance import ImbalanceEstimator
from capture_app.analysis.keyframes.threshold_fit import OccludedEdges, asymmetry_from_balance, from_keyframes

_WATCH_EVERY_US, _WEIGH_EVERY_US = 60_000, 180_000
_KEPT = 0.9  # Of a correction, at each opening: one that nothing confirms fades.
_OPENING_OFFSET_SIGMA, _PICTURE_OFFSET_SIGMA = 0.3, 0.03  # How far apart two keyframes' levels may be.


class ThresholdEstimator:
    def __init__(self, openings: bool = True) -> None:
        """With `openings` for keyframes there is a first guess, but no fixed scale. Pictures are the other way."""
        self.estimate = FIRST_GUESS if openings else ANY_SENSOR
        self._offset_sigma = _OPENING_OFFSET_SIGMA if openings else _PICTURE_OFFSET_SIGMA
        # An opening leaves each pixel on its way up. One that ends darker has turned, which took part of an event.
        self._unfired = np.float32(0.5 * openings)
        self._suggested = self._watched = self.estimate.thresholds
        self._edges: OccludedEdges | None = None
        self._watched_us = self._weighed_us = 0
        self._asymmetry = 0.0
        self._imbalance = ImbalanceEstimator()

    def watch(self, motion: EventCountImage, t_us: int) -> ContrastThresholds:
        """Returns the thresholds as the `motion` since the latest keyframe has refined them."""
        measured, thresholds = self.estimate.measured, self.estimate.thresholds
        if self._edges and t_us >= self._watched_us + _WATCH_EVERY_US / (2 - measured):
            thresholds, self._watched_us = self._edges.watch(motion.counts), t_us
            self.estimate = self.estimate._replace(thresholds=thresholds)
        if self._edges and measured and t_us >= self._weighed_us + _WEIGH_EVERY_US:
            self._asymmetry, self._weighed_us = asymmetry_from_balance(motion.counts, thresholds), t_us
        return thresholds.scaled(1, self._asymmetry) if self._asymmetry else thresholds

    def suggest(self, suggested: ContrastThresholds) -> None:
        """Takes what an opening alone says. What motion has taught stays, as a correction to that."""
        known, *sigmas = self.estimate
        off, on = (np.divide(known[:2], self._suggested[:2]) ** _KEPT * suggested[:2]).tolist()
        sigmas = np.hypot(_KEPT * np.array(sigmas), (1 - _KEPT**2) ** 0.5 * np.array(FIRST_GUESS[1:])).tolist()
        self.estimate, self._suggested = Estimate(ContrastThresholds(off, on, _KEPT * known.shadow), *sigmas), suggested

    def compare(self, start: np.ndarray, end: np.ndarray, motion: EventCountImage) -> None:
        """Takes the log intensity at both ends of the `motion`, with NaN where it is unknown."""
        counts = motion.counts.astype(np.float32)
        moved = counts.copy()
        moved[0] += self._unfired * (self.estimate.thresholds.change(counts) < 0)
        self.estimate = from_keyframes(start, end, moved, self.estimate, self._offset_sigma)
        thresholds = self.estimate.thresholds
        surplus = thresholds.change(counts) - thresholds.linear(end) + thresholds.linear(start)
        self.overshot(cv2.patchNaNs(surplus), thresholds.variation(counts))

    def overshot(self, surplus: np.ndarray, variation: np.ndarray) -> None:
        self._imbalance.add(surplus, variation)

    def begin(self, anchor: np.ndarray) -> tuple[ContrastThresholds, np.ndarray]:
        """Starts a window. Returns the thresholds, and each pixel's imbalance."""
        self._edges, self._asymmetry = OccludedEdges(anchor, self.estimate), 0.0
        return self.estimate.thresholds, self._imbalance.conclude(anchor.shape)
