"""Refines the thresholds from motion: during a window by its balance and by occluded edges, then by the keyframe."""

from collections.abc import Iterable

import cv2
import numpy as np

from capture_app.analysis.keyframes.contrast_thresholds import ANY_SENSOR, ContrastThresholds, Estimate, shade
from capture_app.analysis.keyframes.intensity import sample

_PIXELS_PER_SAMPLE = 50  # Neighbouring pixels are far from independent.
_PAIRS_PER_SAMPLE = 12
# Errors that pixels share, so that no number of them averages these out: in log intensity, and for edges as a share.
_KEYFRAME_ERROR, _SUM_ERROR, _EDGE_ERROR = 0.06, 0.4, 0.07
_SCENE_SIGMA = 0.3  # In log intensity: how much a view's mean changes when all of it moves.
_USUAL_ASYMMETRY = 0.015
_LOG_RATIOS = np.linspace(-2, 2, 41)
_SHADOW_LIMITS = -1.0, 1.5
_BOX = np.full(5, 0.2)  # OpenCV's own box filter would carry one NaN along the whole row.
_ABOVE_QUIET, _CHANGED = 2, 0.3
_PAIRS = 6000
_ACROSS = 4  # Pixels between the two sides of an edge.
_MIN_EDGE = 0.9


def local_means(planes: Iterable[np.ndarray]) -> np.ndarray:
    """A sample of each, at the same places."""
    return np.array([sample(cv2.sepFilter2D(plane, -1, _BOX, _BOX)) for plane in planes])


def from_keyframes(
    start: np.ndarray, end: np.ndarray, counts: np.ndarray, prior: Estimate, offset_sigma: float
) -> Estimate:
    """Fits the events between two keyframes, leaving out any NaN. Their levels may be `offset_sigma` apart."""
    thresholds = prior.thresholds
    # Pixels differ in their thresholds, which averages out.
    blurred = local_means((thresholds.linear(end) - thresholds.linear(start), *counts))
    totals = blurred[1] + blurred[2]
    moved = (totals >= 3 + _ABOVE_QUIET * np.quantile(totals, 0.1)) | (np.abs(blurred[0]) > _CHANGED)
    change, *counted = blurred[:, moved & (totals >= 3) & np.isfinite(blurred[0])].astype(np.float64)
    if len(change) < _PIXELS_PER_SAMPLE:
        return prior
    counts = np.array(counted)
    summed, terms = thresholds.change(counts), np.array([change, thresholds.variation(counts), np.ones(len(change))])
    certainty, expected = np.array([prior.gain_sigma, prior.asymmetry_sigma, offset_sigma]) ** -2.0, np.eye(3)[0]
    weights = usual = 1 / (0.05 + 0.002 * counts.sum(axis=0)) / _PIXELS_PER_SAMPLE
    for _ in range(4):  # Hot pixels and ghosts count for little.
        covariance = np.linalg.inv(weights * terms @ terms.T + np.diag(certainty))
        fit = covariance @ (weights * terms @ summed + certainty * expected)
        errors = usual * (summed - fit @ terms) ** 2
        weights = usual / (1 + errors / (6 * np.median(errors) + 1e-9))
    # Both sides are noisy, so the true slope lies anywhere between the regression of each on the other. If the hold
    # ended where it began, both are noise alone, and those bounds say nothing.
    summed -= fit[1:] @ terms[1:]
    own, shared, other = weights @ change**2, weights @ (change * summed), weights @ summed**2
    if shared > 0:
        low, high = np.log([shared / other, own / shared])
        variance = (high - low) ** 2 / 4 + (1 + _KEYFRAME_ERROR**2 * weights.sum()) / own
        prior = prior.with_gain((low + high) / 2, variance**0.5)
    sigma = np.hypot(covariance[1, 1] ** 0.5, _SUM_ERROR / np.average(terms[1], weights=weights))
    return prior.with_asymmetry(-fit[1], sigma)


def asymmetry_from_balance(counts: np.ndarray, thresholds: ContrastThresholds, measured: bool = True) -> float:
    """Motion brings about as much light into view as it takes away. Returns an asymmetry nearer to that."""
    counts = sample(counts).astype(np.float32)
    variation, change = thresholds.variation(counts), thresholds.change(counts)
    weights = np.minimum(variation, np.quantile(variation, 0.99)) * (
        np.abs(change) < 0.6 * variation + 2
    )  # Not hot pixels.
    if not measured:  # A pixel that has only gone one way says more of the scene than of the sensor.
        weights *= counts.min(axis=0) > 0
    if not weights.any():
        return 0.0
    share = weights.mean() ** 2 / np.mean(weights**2)
    mean_variation, mean_change = (float(np.average(plane, weights=weights)) for plane in (variation, change))
    prior_variance, asymmetry = (_SCENE_SIGMA / mean_variation) ** 2 / share**0.5, 0.0
    if not measured:
        return -mean_change / mean_variation / (1 + float(prior_variance) / 3 / ANY_SENSOR.asymmetry_sigma**2)
    for _ in range(6):  # The thresholds are seldom wrong, but then they may be far out.
        asymmetry = -mean_change / mean_variation / (1 + prior_variance / (_USUAL_ASYMMETRY**2 + asymmetry**2 / 2))
    return float(asymmetry)


class OccludedEdges:
    """When something covers an edge of the keyframe, the events on its two sides must cancel that edge.

    Unless the prior was `measured`, it may be out by several times, so the commonest ratio is searched for first.
    """

    def __init__(self, anchor: np.ndarray, estimate: Estimate) -> None:
        self.thresholds = self._prior = self._unleaned = estimate.thresholds
        self._estimate, measured = estimate, estimate.measured
        self._measured, self._votes, self._usual = measured, np.zeros(len(_LOG_RATIOS) - 1), 1.0
        height, width = anchor.shape
        rng = np.random.default_rng(0)
        rows, columns = (rng.integers(max(side - _ACROSS, 1), size=10 * _PAIRS) for side in (height, width))
        first = rows * width + columns
        sides = np.stack([first, np.minimum(first + _ACROSS * rng.choice([1, width], len(first)), anchor.size - 1)])
        log_intensity = anchor.ravel()[sides]
        strong = np.flatnonzero(np.abs(log_intensity[1] - log_intensity[0]) > (_MIN_EDGE if measured else 0.6))[:_PAIRS]
        self._sides, log_intensity = sides[:, strong], log_intensity[:, strong]
        self._edges = np.stack([log_intensity[0] - log_intensity[1], shade(log_intensity[1]) - shade(log_intensity[0])])
        self._covered_counts = np.zeros((2, len(strong)))
        self._sightings = np.zeros(len(strong))
        self._totals = np.zeros(len(strong))

    def watch(self, counts: np.ndarray) -> ContrastThresholds:
        """`counts` are the events since the keyframe."""
        seen = counts.reshape(2, -1)[:, self._sides]  # By polarity, side and pair.
        differences, totals = seen[:, 1] - seen[:, 0], seen.sum(axis=0)
        if not self._measured:
            self.thresholds = self._prior = self._unleaned.scaled(
                1, asymmetry_from_balance(counts, self._unleaned, False)
            )
        cancelled = self._prior.change(differences) / self._edges[0]
        covered = (totals.min(axis=0) > self._measured) & (totals.sum(axis=0) != self._totals) & (cancelled > 0)
        if not self._measured:
            self._usual = self._commonest(cancelled[covered], self._edges[0, covered] ** 2)
        covered &= (cancelled > self._usual / 2) & (cancelled < 2 * self._usual)
        self._totals = totals.sum(axis=0)
        if covered.any() or not self._measured:
            self._covered_counts += differences * covered
            self._sightings += covered
            self.thresholds = self._fit()
        return self.thresholds

    def _commonest(self, ratios: np.ndarray, weights: np.ndarray) -> float:
        self._votes += np.histogram(np.log(ratios), _LOG_RATIOS, weights=weights)[0]
        middles = (_LOG_RATIOS[1:] + _LOG_RATIOS[:-1]) / 2
        support = np.convolve(self._votes, np.hanning(13), "same") + _PAIRS_PER_SAMPLE
        return float(np.exp(middles[np.argmax(support * np.exp(-(middles**2) / 2))]))

    def _fit(self) -> ContrastThresholds:
        prior, known = self._prior, self._sightings > 0
        edges, sightings = self._edges[:, known], self._sightings[known]
        change = prior.change(self._covered_counts[:, known]) / sightings
        sigmas = np.hypot(self._estimate.gain_sigma, _EDGE_ERROR), self._estimate.shadow_sigma * self._usual
        expected, certainty = np.array([1, prior.shadow]), np.array(sigmas) ** -2.0
        terms = self._usual * expected
        for _ in range(3):
            weights = edges * np.minimum(sightings / 3, 1) / _PAIRS_PER_SAMPLE
            weights /= 0.1 * self._usual**2 + (change - terms @ edges) ** 2
            terms = np.linalg.solve(weights @ edges.T + np.diag(certainty), weights @ change + certainty * expected)
        gain = max(terms[0], 0.3 * min(self._usual, 1))
        share = (self._estimate.gain_sigma / sigmas[0]) ** 2  # The rest is put down to the edges.
        return prior.scaled(gain**-share)._replace(shadow=float(np.clip(terms[1] / gain, *_SHADOW_LIMITS)))
