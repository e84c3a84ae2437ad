"""Everything that one closing and opening say about the scene, laid out for the denoiser.

The iris changes every pixel alike, so equally bright still pixels make the same events. Whatever else a pixel did is
noise, or motion in the blind time, which would otherwise stay in the video as a ghost.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from capture_app.analysis.keyframes.contrast_thresholds import ContrastThresholds, from_opening
from capture_app.analysis.keyframes.event_counts import SILENT, EventCountImage, FirstEventMap
from capture_app.analysis.keyframes.intensity import first_light_us, repair, sample, to_log_intensity
from capture_app.analysis.keyframes.response import Response, estimate_response

# Bundles store these names. "level" is the log intensity from the first events, and "later" from the fourth.
FIRST_CHANNELS = (  # All that a denoiser of format 1 takes.
    *("level", "later_excess", "opening_excess", "closing_excess"),
    *("opening_off", "closing_on", "usual_rise"),
)
CHANNELS = (*FIRST_CHANNELS, "second_excess", "seventh_excess", "usual_noise")
_LATER_CHANNELS = 7, 1, 8  # For each of the TIMED_EVENTS but the first.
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
    level: np.ndarray  # From the first events' times, without the response curve.


def medians_by(key: np.ndarray, values: np.ndarray, order: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Returns the curve of `values` against `key`, as the middles of equally full bins. `order` sorts the key."""
    order = np.argsort(key, kind="stable") if order is None else order
    size = max(len(order) // _BINS, 1)
    groups = order[len(order) % size // 2 :][: len(order) // size * size].reshape(-1, size)
    return key[groups[:, size // 2]], np.sort(values[groups])[:, size // 4 : size - size // 4].mean(axis=1)


class OpeningLevels:
    """What the events' times say, and a sample of it all for `estimate_response`."""

    def __init__(self, closing: EventCountImage, opening: FirstEventMap, end_us: int, drift: np.ndarray | None) -> None:
        self.first_light_us, self.silent = first_light_us(opening), opening.times == SILENT
        self.timed = to_log_intensity(opening.times, self.first_light_us, end_us - opening.origin_us)
        self.timed[0] = repair(self.timed[0], self.silent[0])
        if drift is not None:
            self.timed -= drift
        smooth = cv2.medianBlur(self.timed[0], 3)
        self.key, self.noise = sample(smooth), np.abs(sample(self.timed[0]) - sample(smooth))
        opened, closed = sample(opening.counts), sample(closing.counts)
        self.thresholds = from_opening(self.timed[0], opening.counts, closing.counts)
        counts = opened[1] - opened[0], closed[0] - closed[1]
        self.values = np.array([*sample(self.timed), *counts, *sample(self.silent)[[0, 2, 3]]], np.float32)


def make_denoiser_input(
    closing: EventCountImage,
    opening: FirstEventMap,
    end_us: int,
    drift: np.ndarray | None = None,
    linearise: bool = True,
) -> DenoiserInput:
    """`drift` is what the rig adds to each pixel's log intensity on a uniform board."""
    levels = OpeningLevels(closing, opening, end_us, drift)
    level, counted = levels.timed[0], levels.thresholds
    response = estimate_response(levels.key, levels.values, counted) if linearise else Response(counted)
    low, high, thresholds = float(level.min()), float(level.max()) + 1e-3, response.thresholds
    table, entry = (
        np.linspace(low, high, _TABLE),
        ((level - low) * ((_TABLE - 1) / (high - low)) + 0.5).astype(np.uint8),
    )

    def looked_up(values: np.ndarray) -> np.ndarray:
        return cv2.LUT(entry, values.astype(np.float32))

    def usual(values: np.ndarray, order: np.ndarray | None, key: np.ndarray = levels.values[0]) -> np.ndarray:
        return looked_up(np.interp(table, *medians_by(key, values, order)))

    by_level = np.argsort(levels.values[0], kind="stable")
    channels = np.zeros((len(CHANNELS), *level.shape), np.float32)
    channels[0] = level + looked_up(response.curve(table) - table)
    for channel, later, silent in zip(_LATER_CHANNELS, levels.timed[1:], levels.silent[1:], strict=True):
        if (known := ~sample(silent)).mean() > 0.05:
            np.multiply(later - usual(sample(later), by_level[known[by_level]]), ~silent, out=channels[channel])
    channels[9] = usual(levels.noise, None, levels.key)
    facts = levels.silent[0].copy(), levels.first_light_us, level.copy()
    del levels, level, later, silent  # This is where a take's analysis needs most memory.
    opened, closed, rise, fall = opening.counts, closing.counts, channels[2], channels[3]
    rise[:], fall[:] = thresholds.change(opened), -thresholds.change(closed.astype(np.float32))
    closing_seen = sample(fall).mean() > 0.5 * sample(rise).mean()
    channels[6] = usual(sample(rise), by_level)
    rise -= channels[6]
    fall -= usual(sample(fall), by_level)
    channels[4], channels[5] = opened[0] * np.float32(thresholds.off), closed[1] * np.float32(thresholds.on)
    for excesses in channels[1:6], channels[7:9]:
        np.clip(excesses, -_MAX_EXCESS, _MAX_EXCESS, out=excesses)
    variation = thresholds.variation(np.add(opened, closed, dtype=np.float32)) if closing_seen else None
    return DenoiserInput(channels, thresholds, variation, *facts)
