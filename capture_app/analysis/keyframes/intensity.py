"""First-event intensity reconstruction: the brighter a pixel, the sooner it fires.

Up to a constant, log intensity is -EXPONENT · log T, where T is the time from first light to the event.
"""

import cv2
import numpy as np
from numba import njit

from capture_app.analysis.keyframes.event_counts import SILENT, FirstEventMap

EXPONENT = 2.5  # 2 if the transmittance grows steadily, 3 if the diameter does. Thresholds are measured relative to it.

_MIN_US = 1500.0
_LEAD_PER_INTERVAL = 2.0
_SPECK = 0.7  # In log intensity, beyond all but one of a pixel's neighbours.


def first_light_us(opening: FirstEventMap) -> float:
    """Estimates when light first passed, from `opening.origin_us`.

    A pixel that integrates a growing light fires its first and its later event at a fixed ratio of times.
    """
    first, later = sample(opening.first), sample(opening.later)
    both = later != SILENT
    if both.mean() < 0.2:
        return 0.0
    first, later = first[both], later[both]
    bright = later <= np.quantile(later, 0.3)
    lead = _LEAD_PER_INTERVAL * np.median(later[bright] - first[bright])
    return float(min(np.median(first[bright]) - lead, np.quantile(first, 0.03) - _MIN_US))


@njit(nogil=True, cache=True, error_model="numpy")
def _elapsed_shares(times: np.ndarray, zero_us: np.float32, span_us: np.float32) -> np.ndarray:
    shares = np.empty(len(times), np.float32)
    for index in range(len(times)):
        elapsed = np.float32(1.1) * span_us if times[index] == SILENT else np.float32(times[index]) - zero_us
        shares[index] = max(elapsed, np.float32(_MIN_US)) / span_us
    return shares


def to_log_intensity(times: np.ndarray, zero_us: float, end_us: float) -> np.ndarray:
    """A pixel that had not fired by `end_us` is a little darker than one that just had."""
    levels = _elapsed_shares(times.ravel(), np.float32(zero_us), np.float32(end_us - zero_us)).reshape(times.shape)
    return np.multiply(np.log(levels, out=levels), np.float32(-EXPONENT), out=levels)


@njit(nogil=True, cache=True, fastmath=True)
def _find_specks(padded: np.ndarray) -> np.ndarray:
    """Marks pixels that stand out alone or in pairs. A thin line has two neighbours like itself, and survives."""
    specks = np.empty((padded.shape[0] - 2, padded.shape[1] - 2), np.bool_)
    for y in range(specks.shape[0]):
        above, row, below = padded[y], padded[y + 1], padded[y + 2]
        for x in range(specks.shape[1]):
            low, high = row[x + 1] - np.float32(_SPECK), row[x + 1] + np.float32(_SPECK)
            as_bright = (row[x] > low) + (row[x + 2] > low)
            as_dark = (row[x] < high) + (row[x + 2] < high)
            for dx in range(3):
                as_bright += (above[x + dx] > low) + (below[x + dx] > low)
                as_dark += (above[x + dx] < high) + (below[x + dx] < high)
            specks[y, x] = (as_bright < 2) | (as_dark < 2)
    return specks


def repair(log_intensity: np.ndarray, silent: np.ndarray) -> np.ndarray:
    """Gives hot, early and lone silent pixels their neighbourhood's median. Silent regions stay black."""
    broken = silent | _find_specks(np.pad(log_intensity, 1, mode="reflect" if min(log_intensity.shape) > 1 else "edge"))
    return np.where(broken, cv2.medianBlur(log_intensity, 3), log_intensity)


def drift_offsets(delays: np.ndarray) -> np.ndarray:
    """What a drift calibration's `delays` add to the log intensity."""
    return (-EXPONENT * delays).astype(np.float32)


def sample(plane: np.ndarray) -> np.ndarray:
    """Returns some 20,000 pixels, spread evenly: enough for any global statistic."""
    stride = max(int((plane.shape[-2] * plane.shape[-1] / 20_000) ** 0.5), 1)
    return plane[..., ::stride, ::stride].reshape(*plane.shape[:-2], -1)
