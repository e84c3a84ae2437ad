"""Refines the response from motion: during a window by its balance and by covered edges, and then by the keyframe."""

import cv2
import numpy as np

from capture_app.keyframes.levels import sample
from capture_app.keyframes.response import Response, shade

_PIXELS_PER_WITNESS = 50  # Neighbouring pixels are far from independent.
_PAIRS_PER_WITNESS = 12
_GAIN_DOUBT, _LEAN_DOUBT, _SHADOW_DOUBT = 0.2, 0.05, 0.4
_SCENE_DOUBT = 0.3  # In levels: how much a view's mean changes when all of it moves.
_USUAL_LEAN = 0.015
_SHADOW_LIMITS = -1.0, 1.5
_BOX = np.full(5, 0.2)  # OpenCV's own box filter would carry one NaN along the whole row.
_PAIRS = 6000
_ACROSS = 4  # Pixels between the two sides of an edge.
_LEAST_EDGE = 0.9


def from_keyframes(start: np.ndarray, end: np.ndarray, counts: np.ndarray, prior: Response) -> Response:
    """Fits the events between two keyframes' levels, leaving out any NaN. With little motion, `prior` stands."""
    # Pixels differ in their thresholds. Unless that is averaged out, a fit shrinks both towards zero.
    planes = (prior.linear(end) - prior.linear(start), *counts)
    blurred = np.array([sample(cv2.sepFilter2D(plane, -1, _BOX, _BOX)) for plane in planes])
    blurred = blurred[:, (blurred[1] + blurred[2] >= 3) & np.isfinite(blurred[0])]
    change, counts = blurred[0], blurred[1:]
    fitted = prior
    for _ in range(4):
        predicted, travel = fitted.change(counts), fitted.travel(counts)
        # Hot pixels and ghosts count for little.
        weights = 1 / (0.05 + 0.002 * counts.sum(axis=0) + (predicted - change) ** 2) / _PIXELS_PER_WITNESS
        tilt = np.log(fitted.on / fitted.off / (prior.on / prior.off)) / 2
        pull = weights @ (travel * (change - predicted)) - tilt / _LEAN_DOUBT**2
        # Both sides are noisy, so the gain makes their sizes equal instead of regressing one on the other.
        gain = np.sqrt(fitted.on * fitted.off / (prior.on * prior.off))
        scale = np.sqrt((weights @ change**2 + _GAIN_DOUBT**-2) / (weights @ predicted**2 + (gain / _GAIN_DOUBT) ** 2))
        fitted = fitted.scaled(scale, pull / (weights @ travel**2 + _LEAN_DOUBT**-2))
    return fitted


def lean_from_balance(counts: np.ndarray, response: Response) -> float:
    """Motion brings about as much light into view as it takes away. Returns the lean that comes nearer to that."""
    counts = sample(counts).astype(np.float32)
    travel, change = response.travel(counts), response.change(counts)
    weights = np.minimum(travel, np.quantile(travel, 0.99)) * (np.abs(change) < 0.6 * travel + 2)  # Not hot pixels.
    if not weights.any():
        return 0.0
    share = weights.mean() ** 2 / np.mean(weights**2)
    mean_travel, mean_change = (float(np.average(plane, weights=weights)) for plane in (travel, change))
    doubt, lean = (_SCENE_DOUBT / mean_travel) ** 2 / share**0.5, 0.0
    for _ in range(6):  # The response is seldom wrong, but then it may be far out.
        lean = -mean_change / mean_travel / (1 + doubt / (_USUAL_LEAN**2 + lean**2 / 2))
    return float(lean)


class CoveredEdges:
    """When something covers an edge of the keyframe, the events on its two sides must cancel that edge."""

    def __init__(self, anchor: np.ndarray, prior: Response) -> None:
        self.response = self._prior = prior
        height, width = anchor.shape
        rng = np.random.default_rng(0)
        rows, columns = (rng.integers(max(side - _ACROSS, 1), size=10 * _PAIRS) for side in (height, width))
        first = rows * width + columns
        sides = np.stack([first, np.minimum(first + _ACROSS * rng.choice([1, width], len(first)), anchor.size - 1)])
        levels = anchor.ravel()[sides]
        strong = np.flatnonzero(np.abs(levels[1] - levels[0]) > _LEAST_EDGE)[:_PAIRS]
        self._sides, levels = sides[:, strong], levels[:, strong]
        self._edges = np.stack([levels[0] - levels[1], shade(levels[1]) - shade(levels[0])])
        self._covered_counts = np.zeros((2, len(strong)))
        self._sightings = np.zeros(len(strong))
        self._totals = np.zeros(len(strong))

    def watch(self, counts: np.ndarray) -> Response:
        """`counts` are the events since the keyframe."""
        seen = counts.reshape(2, -1)[:, self._sides]  # By polarity, side and pair.
        differences, totals = seen[:, 1] - seen[:, 0], seen.sum(axis=0)
        cancelled = self._prior.change(differences) / self._edges[0]
        covered = (cancelled > 0.5) & (cancelled < 2) & (totals.min(axis=0) >= 2) & (totals.sum(axis=0) != self._totals)
        self._totals = totals.sum(axis=0)
        if covered.any():
            self._covered_counts += differences * covered
            self._sightings += covered
            self.response = self._fit()
        return self.response

    def _fit(self) -> Response:
        prior, known = self._prior, self._sightings > 0
        edges, sightings = self._edges[:, known], self._sightings[known]
        change = prior.change(self._covered_counts[:, known]) / sightings
        expected, certainty = np.array([1, prior.shadow]), np.array([_GAIN_DOUBT, _SHADOW_DOUBT]) ** -2.0
        terms = expected
        for _ in range(3):
            weights = edges * np.minimum(sightings / 3, 1) / _PAIRS_PER_WITNESS / (0.1 + (change - terms @ edges) ** 2)
            terms = np.linalg.solve(weights @ edges.T + np.diag(certainty), weights @ change + certainty * expected)
        gain = max(terms[0], 0.3)
        return prior.scaled(1 / gain)._replace(shadow=float(np.clip(terms[1] / gain, *_SHADOW_LIMITS)))
