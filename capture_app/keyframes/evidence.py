"""Everything that one closing and opening say about the scene, laid out for the denoiser.

The iris changes every pixel alike, so still pixels of one level make the same events. What a pixel did beyond that is
noise, or motion in the blind time, which would otherwise stay in the video as a ghost.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from capture_app.keyframes.levels import first_light_us, repair, sample, to_levels
from capture_app.keyframes.response import Response, from_opening
from capture_app.keyframes.tally import SILENT, OpeningTally, Tally

PLANES = ("level", "later_excess", "opening_excess", "closing_excess", "opening_off", "closing_on", "usual_rise")
# What a denoiser makes of them: the scene at the opening's end, how far each pixel has got by then (slow ones are
# still catching up, and their events are yet to come), and the scene at the closing's start.
RESULTS = ("levels", "anchor", "levels_before")

_BINS = 24
_TABLE = 256
_LARGEST_EXCESS = 6.0


@dataclass(frozen=True)
class Evidence:
    planes: np.ndarray  # As PLANES names them, all in levels.
    response: Response
    travel: np.ndarray | None  # How far each pixel went down and up again, if the closing was seen.
    silent: np.ndarray
    first_light_us: float  # From the opening's origin.


def medians_by(key: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the curve of `values` against `key`, as the middles of equally full bins."""
    groups = np.array_split(np.argsort(key, kind="stable"), min(_BINS, len(key)))
    middles = [np.sort(values[group])[len(group) // 4 : len(group) - len(group) // 4].mean() for group in groups]
    return np.array([key[group[len(group) // 2]] for group in groups]), np.array(middles)


def gather(closing: Tally, opening: OpeningTally, end_us: int, drift: np.ndarray | None = None) -> Evidence:
    """`drift` is what the rig adds to each pixel's level on a uniform board."""
    zero, end = first_light_us(opening), end_us - opening.origin_us
    silent, no_later = opening.first == SILENT, opening.later == SILENT
    offsets = np.float32(0) if drift is None else drift
    level = repair(to_levels(opening.first, zero, end), silent) - offsets
    low, high = float(level.min()), float(level.max()) + 1e-3
    table = np.linspace(low, high, _TABLE)
    entry = ((level - low) * ((_TABLE - 1) / (high - low)) + 0.5).astype(np.uint8)

    def usual(values: np.ndarray, known: np.ndarray | slice = slice(None)) -> np.ndarray:
        keys, middles = medians_by(sample(level)[known], sample(values)[known])
        return cv2.LUT(entry, np.interp(table, keys, middles).astype(np.float32))

    opened, closed = opening.counts.astype(np.float32), closing.counts.astype(np.float32)
    response = from_opening(level, opened, closed)
    rise, fall = response.change(opened), -response.change(closed)
    planes = np.zeros((len(PLANES), *level.shape), np.float32)
    planes[0] = level
    if (has_later := ~sample(no_later)).mean() > 0.05:
        later = to_levels(opening.later, zero, end) - offsets
        planes[1] = np.where(no_later, 0, later - usual(later, has_later))
    planes[6] = usual(rise)
    planes[2] = rise - planes[6]
    planes[3] = fall - usual(fall)
    planes[4] = opened[0] * response.off
    planes[5] = closed[1] * response.on
    np.clip(planes[1:6], -_LARGEST_EXCESS, _LARGEST_EXCESS, out=planes[1:6])
    travel = response.travel(opened + closed) if sample(fall).mean() > 0.5 * sample(rise).mean() else None
    return Evidence(planes, response, travel, silent, zero)
