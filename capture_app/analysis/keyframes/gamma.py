"""The response curve of keyframes that come as pictures: linear in light, or encoded for a screen."""

import numpy as np

from drivers.datasets.base import ENCODED

DARK = 0.02  # Of white: below about this much light, a pixel's events no longer follow its logarithm.
CLIPPED = 250  # From here up, a picture no longer says how bright the scene was.


def frame_log_intensity(values: np.ndarray, gamma: float) -> np.ndarray:
    """Takes values of which 1 is white."""
    apart = 0.5 * values * min(max(gamma - 1, 0) / (ENCODED - 1), 1)  # Or the deepest greys would merge.
    return np.log1p(values**gamma / DARK) + apart


def measured(picture: np.ndarray, gamma: float) -> np.ndarray:
    """Its log intensity, with NaN where it is clipped."""
    table = frame_log_intensity(np.linspace(0, 1, 256), gamma).astype(np.float32)
    table[CLIPPED:] = np.nan
    return table[picture]
