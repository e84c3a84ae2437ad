"""What the filter's network is shown. All pictures are log intensities.

Two things are estimated for each pixel. The *scene* moves with the optical flow. The pixel's *reference*, which its
events step up and down, stays with it: it is the keyframe plus the summed events, plus an *offset* for their errors.
"""

from typing import NamedTuple

import numpy as np

from capture_app.analysis.keyframes.contrast_thresholds import SHADE_BELOW, SHADE_SLOPE
from capture_app.reconstruction.flow_filter import event_slice
from capture_app.reconstruction.flow_filter.lucas_kanade import SOLUTIONS
from capture_app.reconstruction.flow_filter.quantised import encode
from capture_app.reconstruction.flow_filter.warp import compiled

# At half the size, each with its middle and its gain.
_CHANNELS = {
    "prediction": (-1.5, 0.5),  # The previous scene, moved along the expected flow. White is 0.
    "predicted_change": (0, 3),
    "event_change": (0, 3),  # Since the previous frame.
    "innovation": (0, 3),  # What the events say of the scene, less the prediction.
    "innovation_size": (0, 3),
    "offset": (0, 1.5),
    "to_keyframe": (0, 1.5),
    "to_other": (0, 1),  # Another keyframe shows what stood behind the things that were moving at this one.
    "departure": (0, 1.5),  # How far the summed events are from zero.
    "event_variation": (0, 2),  # Up and down, since the previous frame.
    "activity": (0.3, 2),  # Rises with all events so far.
    "timing": (0, 1),  # From -1 if the last events came at the previous frame to 1 if they came at this one.
    "fired": (0, 1.5),
    "polarity": (0, 1),  # Of the last events.
    "roughness": (0, 6),  # Of the prediction.
    "keyframe_roughness": (0, 6),  # Of the way to the keyframe. It is smooth where a trail lies over the background.
    "scene_error": (0.45, 5),  # The network's own forecasts.
    "reference_error": (0.45, 5),
    "recent_residual": (0, 4),  # The way back to where the flow alone would have led. See `memory`.
    "long_residual": (0, 3),
}
CHANNELS = tuple(_CHANNELS)
_MIDDLES, _GAINS = np.array(list(_CHANNELS.values()), np.float32).T.copy()
_SUMMED = CHANNELS.index("scene_error")
FLAGS = ("backward", "hindsight", "repeated", "unkeyed", "filtered")
CONTEXT = (*SOLUTIONS, "flow_x", "flow_y", "interval", "threshold", *FLAGS)  # For each cell.
ZERO, QUARTER, HALF, ONE = np.float32(0), np.float32(0.25), np.float32(0.5), np.float32(1)
_SHADE_BELOW, _SHADE_SLOPE = np.float32(SHADE_BELOW), np.float32(SHADE_SLOPE)
_MAX_CHANGE, _BUSY_VARIATION, HOT = np.float32(4), np.float32(10), np.float32(3)


class Scales(NamedTuple):
    off: np.float32
    on: np.float32
    shadow: np.float32
    threshold: np.float32  # The mean.
    direction: np.float32  # Of time: 1 or -1.
    start_polarity: np.float32  # Of the last events before the keyframe, or 0 if that is unknown.
    white: np.float32
    per_time_unit: np.float32  # The share of the slice.


@compiled
def lead(record: np.uint32, scales: Scales) -> np.float32:
    """A pixel has usually gone half a threshold beyond its reference, in the direction of its last event."""
    polarity = event_slice.polarity(record)
    return HALF * scales.threshold * (polarity - scales.start_polarity * abs(polarity))


@compiled
def _count_all(totals: np.ndarray, records: np.ndarray, y: int, out: np.ndarray) -> None:
    off, on, new = totals[0, y], totals[1, y], records[y]
    for x in range(len(new)):
        new_off, new_on = event_slice.counts(new[x])
        out[x + 1] = off[x] + on[x] + new_off + new_on


@compiled
def _sum_events(
    y: int, fixed: np.ndarray, totals: np.ndarray, new: np.ndarray, numbers: np.ndarray, scales: Scales, out: np.ndarray
) -> None:
    """Leaves in `out` the sum, the new events' change and variation, and the variation of all."""
    off_step, on_step, shadow = (
        scales.direction * scales.off,
        scales.direction * scales.on,
        scales.shadow * _SHADE_SLOPE,
    )
    log_i, change, variation, all_variation, counted = out[0], out[1], out[2], out[3], out[4]
    off, on, anchor, imbalance = totals[0, y], totals[1, y], fixed[0, y], fixed[1, y]
    above, number, below = numbers[(y + 2) % 3], numbers[y % 3], numbers[(y + 1) % 3]
    for x in range(len(new)):
        # Motion moves neighbours too. A pixel far busier than all of them is hot, or noisy.
        busiest = max(max(above[x + 1], below[x + 1]), max(number[x], number[x + 2]))
        counted[x] = np.float32(number[x + 1] <= HOT * busiest)
    for x in range(len(new)):
        new_off, new_on = event_slice.counts(new[x])
        up, down = counted[x] * new_on * on_step, counted[x] * new_off * off_step
        change[x], variation[x] = min(max(up - down, -_MAX_CHANGE), _MAX_CHANGE), min(abs(up + down), _MAX_CHANGE)
    for x in range(len(new)):
        new_off, new_on = event_slice.counts(new[x])
        up, down = counted[x] * (on[x] + new_on) * on_step, counted[x] * (off[x] + new_off) * off_step
        log_i[x] = up - down - imbalance[x] * (up + down) + counted[x] * lead(new[x], scales)
        all_variation[x] = abs(up + down)
    shaded = shadow / (ONE + shadow)
    for x in range(len(new)):
        linear = anchor[x] - shadow * max(_SHADE_BELOW - anchor[x], ZERO) + log_i[x]
        log_i[x] = linear + shaded * max(_SHADE_BELOW - linear, ZERO)


@compiled
def halve(sums: np.ndarray, out: np.ndarray) -> None:
    for x in range(len(out)):
        out[x] = QUARTER * (sums[2 * x] + sums[2 * x + 1])


@compiled
def roughness(upper: np.ndarray, lower: np.ndarray, out: np.ndarray) -> None:
    for x in range(len(out)):
        out[x] = HALF * (abs(upper[2 * x] - lower[2 * x + 1]) + abs(upper[2 * x + 1] - lower[2 * x]))


@compiled
def measure(
    fixed: np.ndarray,
    totals: np.ndarray,
    records: np.ndarray,
    state: np.ndarray,
    moved: np.ndarray,
    scales: Scales,
    results: tuple[np.ndarray, np.ndarray, np.ndarray],
    top: int,
    bottom: int,
) -> None:
    """Fills these rows of the `results`: of `work` but for its prediction, of the channels, and of the flow's pair."""
    work, channels, pair = results
    height, width = records.shape
    summed, sums = np.empty((5, width), np.float32), np.empty((_SUMMED, width), np.float32)
    halves, numbers = np.empty((_SUMMED, width // 2), np.float32), np.zeros((3, width + 2), np.float32)
    log_i, change, variation, all_variation = summed[0], summed[1], summed[2], summed[3]
    _count_all(totals, records, abs(top - 1), numbers[(top + 2) % 3])
    _count_all(totals, records, top, numbers[top % 3])
    for y in range(top, bottom):
        _count_all(totals, records, min(y + 1, 2 * height - 3 - y), numbers[(y + 1) % 3])
        new, kept = records[y], np.float32(y % 2)
        _sum_events(y, fixed, totals, new, numbers, scales, summed)
        scene, offset, keyframe, other, anchor = state[0, y], state[1, y], fixed[2, y], fixed[3, y], fixed[0, y]
        prediction, innovation, kept_change, to_keyframe = work[0, y], work[1, y], work[2, y], sums[14 + y % 2]
        if not kept:
            sums[:14] = 0
        for x in range(width):
            innovation[x] = min(max(log_i[x] + offset[x] - prediction[x], -_MAX_CHANGE), _MAX_CHANGE)
            kept_change[x] = change[x]
        for x in range(width):
            sums[0, x] += prediction[x] - scales.white
            sums[1, x] += prediction[x] - scene[x]
        for x in range(width):
            sums[2, x] += change[x]
            sums[9, x] += variation[x]
            sums[10, x] += all_variation[x]
        for x in range(width):
            sums[3, x] += innovation[x]
            sums[4, x] += abs(innovation[x])
        for x in range(width):
            sums[5, x] += min(max(offset[x], -_MAX_CHANGE), _MAX_CHANGE)
            sums[8, x] += min(abs(log_i[x] - anchor[x]), _MAX_CHANGE)
        for x in range(width):
            to_keyframe[x] = keyframe[x] - prediction[x]
            sums[7, x] += other[x] - prediction[x]
        for x in range(width):
            fired = np.float32(variation[x] > ZERO)
            sums[6, x] += to_keyframe[x]
            sums[11, x] += fired * (event_slice.time(new[x]) * scales.per_time_unit - HALF)
        for x in range(width):
            sums[12, x] += np.float32(variation[x] > ZERO)
            sums[13, x] += scales.direction * event_slice.polarity(new[x])
        if kept:
            roughness(work[0, y - 1], prediction, halves[14])
            roughness(sums[14], sums[15], halves[15])
            _finish_row(y // 2, sums, halves, moved, channels, pair)


@compiled
def _finish_row(
    y: int, sums: np.ndarray, halves: np.ndarray, moved: np.ndarray, channels: np.ndarray, pair: np.ndarray
) -> None:
    for index in range(14):
        halve(sums[index], halves[index])
    activity, timing, fired, picture, missed = halves[10], halves[11], halves[12], pair[0, y], pair[1, y]
    for x in range(len(activity)):
        activity[x] = np.sqrt(activity[x] / (activity[x] + _BUSY_VARIATION))
        timing[x] = timing[x] / (HALF * fired[x] + np.float32(0.02))
    for x in range(len(missed)):  # The slopes are taken halfway between the prediction and what the events say.
        missed[x] = halves[2, x] - halves[1, x]
        picture[x] = halves[0, x] + HALF * missed[x]
    for index in range(len(channels)):
        values = halves[index] if index < _SUMMED else moved[index - _SUMMED, y]
        encode(values, _MIDDLES[index], _GAINS[index], channels[index, y])


@compiled
def move_counts(records: np.ndarray, totals: np.ndarray, top: int, bottom: int) -> None:
    for y in range(top, bottom):
        new, off, on = records[y], totals[0, y], totals[1, y]
        for x in range(len(new)):
            new_off, new_on = event_slice.counts(new[x])
            off[x] += new_off
            on[x] += new_on
            new[x] = event_slice.emptied(new[x])
