"""Carries what the stream has taught about the sensor from each keyframe to the next."""

import cv2
import numpy as np

from capture_app.analysis.keyframes.contrast_thresholds import ContrastThresholds
from capture_app.analysis.keyframes.event_counts import EventCountImage
from capture_app.analysis.keyframes.imbalance import ImbalanceEstimator
from capture_app.analysis.keyframes.intensity import sample
from capture_app.analysis.keyframes.threshold_fit import OccludedEdges, asymmetry_from_balance, from_keyframes

_WATCH_EVERY_US, _WEIGH_EVERY_US = 60_000, 180_000
_ANY_SENSOR = ContrastThresholds(0.35, 0.35)
_MEASURING_EVENTS = 0.5  # For each pixel.
_KEPT = 0.9  # Of a correction, at each keyframe: one that nothing confirms fades.


class ThresholdEstimator:
    def __init__(self, measured: bool = True) -> None:
        """An opening measures the thresholds. With pictures, they are not `measured` until enough has moved."""
        self._thresholds = self._suggested = ContrastThresholds() if measured else _ANY_SENSOR
        self._events_wanted = 0.0 if measured else _MEASURING_EVENTS
        self._edges: OccludedEdges | None = None
        self._watched_us = self._weighed_us = 0
        self._asymmetry = 0.0
        self._imbalance = ImbalanceEstimator()

    def watch(self, motion: EventCountImage, t_us: int) -> ContrastThresholds:
        """Returns the thresholds as the `motion` since the latest keyframe has refined them."""
        measured = self._events_wanted <= 0
        if self._edges and t_us >= self._watched_us + _WATCH_EVERY_US / (2 - measured):
            self._thresholds, self._watched_us = self._edges.watch(motion.counts), t_us
        if self._edges and measured and t_us >= self._weighed_us + _WEIGH_EVERY_US:
            self._asymmetry, self._weighed_us = asymmetry_from_balance(motion.counts, self._thresholds), t_us
        return self._thresholds.scaled(1, self._asymmetry) if self._asymmetry else self._thresholds

    def suggest(self, suggested: ContrastThresholds) -> None:
        """Takes what an opening alone says. What motion has taught stays, as a correction to that."""
        correction = np.divide(self._thresholds[:2], self._suggested[:2]) ** _KEPT
        off, on = (correction * suggested[:2]).tolist()
        self._thresholds, self._suggested = ContrastThresholds(off, on, _KEPT * self._thresholds.shadow), suggested

    def compare(self, start: np.ndarray, end: np.ndarray, motion: EventCountImage) -> None:
        """Takes the log intensity at both ends of the `motion`, with NaN where it is unknown."""
        counts = motion.counts.astype(np.float32)
        thresholds = self._thresholds = from_keyframes(start, end, counts, self._thresholds, self._events_wanted <= 0)
        self._events_wanted -= float(np.minimum(sample(counts), 10).sum(axis=0).mean())
        surplus = thresholds.change(counts) - thresholds.linear(end) + thresholds.linear(start)
        self.overshot(cv2.patchNaNs(surplus), thresholds.variation(counts))

    def overshot(self, surplus: np.ndarray, variation: np.ndarray) -> None:
        self._imbalance.add(surplus, variation)

    def begin(self, anchor: np.ndarray) -> tuple[ContrastThresholds, np.ndarray]:
        """Starts a window. Returns the thresholds, and each pixel's imbalance."""
        self._edges, self._asymmetry = OccludedEdges(anchor, self._thresholds, self._events_wanted <= 0), 0.0
        return self._thresholds, self._imbalance.conclude(anchor.shape)
