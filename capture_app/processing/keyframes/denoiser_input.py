"""Everything that one closing and opening say about the scene, laid out for the denoiser.

The iris changes every pixel alike, so equally bright still pixels make the same events. Whatever else a pixel did is
noise, or motion in the blind time, which would otherwise stay in the video as a ghost.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from capture_app.processing.keyframes.contrast_thresholds import ContrastThresholds, from_opening
from capture_app.processing.keyframes.event_counts import SILENT, EventCountImage, FirstEventMap
from capture_app.processing.keyframes.intensity import first_light_us, repair, sample, to_log_intensity

# Bundles store these names. "level" is the log intensity from the first events.
CHANNELS = ("level", "later_excess", "opening_excess", "closing_excess", "opening_off", "closing_on", "usual_rise")
# What a denoiser makes of them: the scene at the opening's end, how far each pixel has got by then (slow ones are
# still catching up, and their events are yet to come), and the scene at the closing's start.
RESULTS = ("levels", "anchor", "levels_before")

_BINS = 24
_TABLE = 256
_MAX_EXCESS = 6.0


@dataclass(frozen=True)
class DenoiserInput:
    channels: np.ndarray  # As CHANNELS names them, all in log intensity.
    thresholds: ContrastThresholds
    variation: np.ndarray | None  # How far each pixel went down and up again, if the closing was seen.
    silent: np.ndarray
    first_light_us: float  # From the opening's origin.


def medians_by(key: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the curve of `values` against `key`, as the middles of equally full bins."""
    groups = np.array_split(np.argsort(key, kind="stable"), min(_BINS, len(key)))
    middles = [np.sort(values[group])[len(group) // 4 : len(group) - len(group) // 4].mean() for group in groups]
    return np.array([key[group[len(group) // 2]] for group in groups]), np.array(middles)


def make_denoiser_input(
    closing: EventCountImage, opening: FirstEventMap, end_us: int, drift: np.ndarray | None = None
) -> DenoiserInput:
    """`drift` is what the rig adds to each pixel's log intensity on a uniform board."""
    zero, end = first_light_us(opening), end_us - opening.origin_us
    silent, no_later = opening.first == SILENT, opening.later == SILENT
    offsets = np.float32(0) if drift is None else drift
    log_i = repair(to_log_intensity(opening.first, zero, end), silent) - offsets
    low, high = float(log_i.min()), float(log_i.max()) + 1e-3
    table = np.linspace(low, high, _TABLE)
    entry = ((log_i - low) * ((_TABLE - 1) / (high - low)) + 0.5).astype(np.uint8)

    def usual(values: np.ndarray, known: np.ndarray | slice = slice(None)) -> np.ndarray:
        keys, middles = medians_by(sample(log_i)[known], sample(values)[known])
        return cv2.LUT(entry, np.interp(table, keys, middles).astype(np.float32))

    opened, closed = opening.counts.astype(np.float32), closing.counts.astype(np.float32)
    thresholds = from_opening(log_i, opened, closed)
    rise, fall = thresholds.change(opened), -thresholds.change(closed)
    channels = np.zeros((len(CHANNELS), *log_i.shape), np.float32)
    channels[0] = log_i
    if (has_later := ~sample(no_later)).mean() > 0.05:
        later = to_log_intensity(opening.later, zero, end) - offsets
        channels[1] = np.where(no_later, 0, later - usual(later, has_later))
    channels[6] = usual(rise)
    channels[2] = rise - channels[6]
    channels[3] = fall - usual(fall)
    channels[4] = opened[0] * thresholds.off
    channels[5] = closed[1] * thresholds.on
    np.clip(channels[1:6], -_MAX_EXCESS, _MAX_EXCESS, out=channels[1:6])
    variation = thresholds.variation(opened + closed) if sample(fall).mean() > 0.5 * sample(rise).mean() else None
    return DenoiserInput(channels, thresholds, variation, silent, zero)
