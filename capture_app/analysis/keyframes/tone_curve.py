"""The global, monotone curve from log intensity to display values."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numba import njit

_KNOTS = 96
_ENTRIES = 16_384
_MIN_RANGE = 3.0  # In log intensity. A blank wall's noise is not stretched from black to white.
_SHOULDER = 0.6
_GAMMA = 2.2
_MIDDLE_GREY = 0.4
_EQUALISED = 0.3
_QUANTILES = np.linspace(0.02, 0.98, 25)


@njit(nogil=True, cache=True)
def _look_up(source: np.ndarray, low: np.float32, per_unit: np.float32, table: np.ndarray, out: np.ndarray) -> None:
    for index in range(len(source)):
        entry = np.int32((source[index] - low) * per_unit + np.float32(0.5))
        out[index] = table[np.uint32(min(max(entry, np.int32(0)), np.int32(_ENTRIES - 1)))]


@dataclass(frozen=True)
class ToneCurve:
    log_intensity: np.ndarray
    values: np.ndarray  # From 0 to 1.

    def __call__(self, log_intensity: np.ndarray) -> np.ndarray:
        return np.interp(log_intensity, self.log_intensity, self.values)

    def picture(self, log_intensity: np.ndarray) -> np.ndarray:
        """For whole pictures, which are looked up and not interpolated."""
        return self._looked_up(log_intensity, self._table)

    def grey(self, log_intensity: np.ndarray) -> np.ndarray:
        """The same in 8 bits."""
        return self._looked_up(log_intensity, self._grey_table)

    def inverse(self, values: np.ndarray | float) -> np.ndarray:
        return np.interp(values, self.values, self.log_intensity).astype(np.float32)

    def _looked_up(self, log_intensity: np.ndarray, table: np.ndarray) -> np.ndarray:
        low, high = self.log_intensity[[0, -1]]
        picture = np.empty(log_intensity.shape, table.dtype)
        source = np.ascontiguousarray(log_intensity, np.float32).reshape(-1)
        _look_up(source, np.float32(low), np.float32((_ENTRIES - 1) / (high - low)), table, picture.reshape(-1))
        return picture

    @cached_property
    def _grey_table(self) -> np.ndarray:
        return np.rint(255 * self._table.clip(0, 1)).astype(np.uint8)

    @cached_property
    def _table(self) -> np.ndarray:
        return self(np.linspace(self.log_intensity[0], self.log_intensity[-1], _ENTRIES)).astype(np.float32)

    @staticmethod
    def fit(log_intensity: np.ndarray) -> ToneCurve:
        """An ordinary gamma curve, bent towards a logarithm as far as the scene's range demands."""
        low, middle, high = np.quantile(log_intensity, [0.003, 0.5, 0.997])
        missing = max(_MIN_RANGE - (high - low), 0)
        low, high = low - 0.8 * missing, high + 0.2 * missing
        share = np.linspace(0, 1, _KNOTS)
        knots = low + share * (high - low)
        for bend in np.linspace((high - low) / _GAMMA, -0.99, 24):
            curve = np.expm1((bend or 1e-6) * share) / np.expm1(bend or 1e-6)
            if np.interp(middle, knots, curve) >= _MIDDLE_GREY:
                break
        density = np.histogram(log_intensity, knots)[0] / len(log_intensity)
        density = np.minimum(np.convolve(density, np.hanning(13), "same"), 12 / _KNOTS) + 1e-6
        weight = _EQUALISED * (1 - missing / _MIN_RANGE) ** 2
        curve = (1 - weight) * curve + weight * np.cumsum([0, *density]) / density.sum()
        return ToneCurve(
            np.array([low - _SHOULDER, *knots, high + _SHOULDER]), np.array([0, *(0.01 + 0.96 * curve), 1])
        )

    def carried_over(self, old: np.ndarray, new: np.ndarray) -> ToneCurve:
        """Returns the curve that shows the `new` log intensity as this one shows the `old` one of the same things."""
        return ToneCurve(match_histogram(self.log_intensity, old, new), self.values)

    def blended(self, other: ToneCurve, share: float) -> ToneCurve:
        knots = np.linspace(
            min(self.log_intensity[0], other.log_intensity[0]),
            max(self.log_intensity[-1], other.log_intensity[-1]),
            4 * _KNOTS,
        )
        values = (1 - share) * self(knots) + share * other(knots)
        # Ends that have faded to nothing are trimmed, or the curve would keep every range that it ever had.
        first, last = np.flatnonzero(values < 1e-3)[-1], np.flatnonzero(values > 1 - 1e-3)[0]
        return ToneCurve(knots[first : last + 1], np.array([0, *values[first + 1 : last], 1]))


def match_histogram(log_intensity: np.ndarray, source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Applies to `log_intensity` the straight line that best takes the histogram of `source` to that of `target`."""
    start, end = np.quantile(source, _QUANTILES), np.quantile(target, _QUANTILES)
    gain = (np.cov(start, end)[0, 1] + 0.02) / (np.var(start, ddof=1) + 0.02)
    return (log_intensity - float(start.mean())) * float(gain) + float(end.mean())
