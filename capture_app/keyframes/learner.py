"""Carries what the stream has taught about the sensor from each keyframe to the next."""

import cv2
import numpy as np

from capture_app.keyframes.imbalance import Imbalance
from capture_app.keyframes.refinement import CoveredEdges, from_keyframes, lean_from_balance
from capture_app.keyframes.response import Response
from capture_app.keyframes.tally import Tally

_WATCH_EVERY_US, _WEIGH_EVERY_US = 60_000, 180_000
_KEPT = 0.9  # Of a correction, at each keyframe: one that nothing confirms fades.


class Learner:
    def __init__(self) -> None:
        self._response = self._suggested = Response()
        self._edges: CoveredEdges | None = None
        self._watched_us = self._weighed_us = 0
        self._lean = 0.0
        self._imbalance = Imbalance()

    def watch(self, motion: Tally, t_us: int) -> Response:
        """Returns the response as the `motion` since the latest keyframe has refined it."""
        if self._edges and t_us >= self._watched_us + _WATCH_EVERY_US:
            self._response, self._watched_us = self._edges.watch(motion.counts), t_us
        if self._edges and t_us >= self._weighed_us + _WEIGH_EVERY_US:
            self._lean, self._weighed_us = lean_from_balance(motion.counts, self._response), t_us
        return self._response.scaled(1, self._lean) if self._lean else self._response

    def suggest(self, suggested: Response) -> None:
        """Takes what an opening alone says. What motion has taught stays, as a correction to that."""
        correction = np.divide(self._response[:2], self._suggested[:2]) ** _KEPT
        off, on = (correction * suggested[:2]).tolist()
        self._response, self._suggested = Response(off, on, _KEPT * self._response.shadow), suggested

    def compare(self, start: np.ndarray, end: np.ndarray, motion: Tally) -> None:
        """Takes the levels at both ends of the `motion`, with NaN where they are unknown."""
        counts = motion.counts.astype(np.float32)
        response = self._response = from_keyframes(start, end, counts, self._response)
        surplus = response.change(counts) - response.linear(end) + response.linear(start)
        self.overshot(cv2.patchNaNs(surplus), response.travel(counts))

    def overshot(self, surplus: np.ndarray, travel: np.ndarray) -> None:
        self._imbalance.add(surplus, travel)

    def begin(self, anchor: np.ndarray) -> tuple[Response, np.ndarray]:
        """Starts a window. Returns the response, and each pixel's imbalance."""
        self._edges, self._lean = CoveredEdges(anchor, self._response), 0.0
        return self._response, self._imbalance.conclude(anchor.shape)
