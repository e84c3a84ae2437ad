"""The response curve of keyframes that come as pictures: linear in light, or encoded for a screen."""

import numpy as np

from capture_app.analysis.keyframes.intensity import sample
from capture_app.analysis.keyframes.threshold_fit import local_means

DARK = 0.02  # Of white: below about this much light, a pixel's events no longer follow its logarithm.
CLIPPED = 250  # From here up, a picture no longer says how bright the scene was.
_ENCODED_GAMMA = 2.2
_ODDS_QUANTILES, _ODDS = (0.25, 0.95), (3.64, 2.2, 1.97)  # A logistic fit to the training photos, exposed at random.
_MOVED, _MIN_PIXELS = 1.5, 100
_EVIDENCE = 10  # In log odds, for a whole picture that moved and a misfit that is e times as large.
_CERTAIN = 12


def frame_log_intensity(values: np.ndarray, gamma: float) -> np.ndarray:
    """Takes values of which 1 is white."""
    apart = 0.5 * values * min(max(gamma - 1, 0) / (_ENCODED_GAMMA - 1), 1)  # Or the deepest greys would merge.
    return np.log1p(values**gamma / DARK) + apart


def measured(picture: np.ndarray, gamma: float) -> np.ndarray:
    """Its log intensity, with NaN where it is clipped."""
    table = frame_log_intensity(np.linspace(0, 1, 256), gamma).astype(np.float32)
    table[CLIPPED:] = np.nan
    return table[picture]


def _misfit(change: np.ndarray, off: np.ndarray, on: np.ndarray) -> float:
    """The logarithm of the events' usual square error, with the thresholds that suit this `change` best."""
    spread = np.sqrt(2 + off + on)
    terms, net, weights = np.stack([change, off + on], 1) / spread[:, None], (on - off) / spread, np.ones(len(on))
    for _ in range(4):  # Hot pixels and occlusions count for little.
        errors = (net - terms @ np.linalg.lstsq(terms * weights[:, None], net * weights, rcond=None)[0]) ** 2
        usual = np.median(errors) + 1e-6
        weights = (1 + errors / (4 * usual)) ** -0.5
    return float(np.log(errors + 2 * usual).mean())


class GammaEstimator:
    """A picture that is linear in light has more of its pixels in the dark.

    Events can show that it is encoded, by the toe that a sensor's dark current gives its curve. They cannot show the
    opposite: without a toe, another gamma looks just like other thresholds.
    """

    def __init__(self, picture: np.ndarray) -> None:
        levels = np.log((np.quantile(sample(picture), _ODDS_QUANTILES) + 2) / 257)
        self._log_odds, self._evidence = float(np.dot(_ODDS, [1, *levels])), 0.0

    @property
    def gamma(self) -> float:
        """In doubt, it lies between the two."""
        return float(_ENCODED_GAMMA ** (1 / (1 + np.exp(-self._log_odds - max(self._evidence, 0)))))

    def compare(self, earlier: np.ndarray, later: np.ndarray, counts: np.ndarray) -> None:
        """Takes two pictures and the events between them. A few moving things mislead, so they count for little."""
        if abs(self._evidence) >= _CERTAIN:
            return
        planes = *counts.astype(np.float32), *(measured(later, g) - measured(earlier, g) for g in (1, _ENCODED_GAMMA))
        blurred = local_means(planes)
        moved = (blurred[0] + blurred[1] >= _MOVED) & np.isfinite(blurred[2])
        if moved.sum() >= _MIN_PIXELS:
            off, on, linear, encoded = blurred[:, moved]
            self._evidence += _EVIDENCE * moved.mean() ** 2 * (_misfit(linear, off, on) - _misfit(encoded, off, on))
