"""What the fusing network is shown. All pictures are log intensities.

Two things are estimated for each pixel. The *scene* moves with the optical flow. The pixel's *reference*, which its
events step up and down, stays with it: it is the keyframe plus the summed events, plus an *offset* for their errors.
"""

import numpy as np

from capture_app.processing.keyframes.contrast_thresholds import SHADE_BELOW, SHADE_SLOPE
from capture_app.reconstruction.warp import BLOCK, compiled

# At half the size.
CHANNELS = (
    "prediction",  # The previous scene, moved along the expected flow. White is 0.
    "predicted_change",
    "event_change",  # Since the previous frame.
    "innovation",  # The reference less the prediction.
    "innovation_size",
    "offset",
    "to_keyframe",
    "to_other",  # Another keyframe shows what stood behind the things that were moving at this one.
    "departure",  # How far the summed events are from zero.
    "event_variation",  # Up and down, since the previous frame.
    "activity",  # Rises with all events so far.
    "timing",  # From -1 for events at the previous frame to 1 for those at this one.
    "scene_error",  # The network's own forecasts.
    "reference_error",
    "recent_residual",  # The way back to where the flow alone would have led. See `add_residuals`.
    "long_residual",
)
RESIDUALS = CHANNELS.index("recent_residual")
CELL = 8
# For each cell. With x and y for the prediction's slopes, t for the change that it misses and i for the innovation,
# the first are the means that Lucas and Kanade's method needs.
PRODUCTS = ("xx", "yy", "xy", "xt", "yt", "xi", "yi")
CONTEXT = (*PRODUCTS, "flow_x", "flow_y", "interval", "threshold", "backward", "hindsight", "repeated", "unkeyed")
LOG_ERRORS = -5.0, 1.0  # The logarithms of the mean errors that 0 and 1 stand for.
UNKNOWN_ERROR = np.float32(0.85)
ZERO, QUARTER, HALF, ONE = np.float32(0), np.float32(0.25), np.float32(0.5), np.float32(1)
_SHADE_BELOW, _SHADE_SLOPE = np.float32(SHADE_BELOW), np.float32(SHADE_SLOPE)
_MAX_CHANGE, _BUSY_VARIATION, _HOT = np.float32(4), np.float32(10), np.float32(3)
_SUDDEN, _MAX_RESIDUAL = np.float32(3), np.float32(1.5)
_TINY = np.float32(1e-9)  # Denormals are slow.


@compiled
def _sum_events(
    y: int, fixed: np.ndarray, totals: np.ndarray, counts: np.ndarray, thresholds: np.ndarray, out: np.ndarray
) -> None:
    """Leaves in `out` the sum, the new events' change and variation, and the variation of all. It needs a row more."""
    height, width = counts.shape[1:]
    above, below = abs(y - 1), min(y + 1, 2 * height - 3 - y)
    off_step, on_step, shadow = thresholds[0], thresholds[1], thresholds[2] * _SHADE_SLOPE
    log_i, change, variation, all_variation, number = out[0], out[1], out[2], out[3], out[4]
    off, on, new_off, new_on = totals[0, y], totals[1, y], counts[0, y], counts[1, y]
    anchor, imbalance = fixed[0, y], fixed[1, y]
    busiest = log_i  # Of the four neighbours.
    busiest[:] = 0
    for other in above, below:
        a, b, c, d = totals[0, other], totals[1, other], counts[0, other], counts[1, other]
        for x in range(width):
            busiest[x] = max(busiest[x], a[x] + b[x] + np.float32(c[x]) + np.float32(d[x]))
    for x in range(width):
        number[x + 1] = off[x] + on[x] + np.float32(new_off[x]) + np.float32(new_on[x])
    number[0] = number[width + 1] = 0
    for x in range(width):
        # Motion moves neighbours too. A pixel far busier than all of them is hot, or noisy.
        all_variation[x] = np.float32(number[x + 1] <= _HOT * max(busiest[x], max(number[x], number[x + 2])))
    for x in range(width):
        up, down = (
            all_variation[x] * np.float32(new_on[x]) * on_step,
            all_variation[x] * np.float32(new_off[x]) * off_step,
        )
        change[x], variation[x] = min(max(up - down, -_MAX_CHANGE), _MAX_CHANGE), min(abs(up + down), _MAX_CHANGE)
    for x in range(width):
        up = all_variation[x] * (on[x] + np.float32(new_on[x])) * on_step
        down = all_variation[x] * (off[x] + np.float32(new_off[x])) * off_step
        log_i[x], all_variation[x] = up - down - imbalance[x] * (up + down), abs(up + down)
    for x in range(width):
        linear = anchor[x] - shadow * max(_SHADE_BELOW - anchor[x], ZERO) + log_i[x]
        log_i[x] = linear + shadow / (ONE + shadow) * max(_SHADE_BELOW - linear, ZERO)


@compiled
def _halve(sums: np.ndarray, out: np.ndarray) -> None:
    for x in range(len(out)):
        out[x] = QUARTER * (sums[2 * x] + sums[2 * x + 1])


@compiled
def measure(
    fixed: np.ndarray,
    totals: np.ndarray,
    events: tuple[np.ndarray, np.ndarray],
    state: np.ndarray,
    scales: np.ndarray,
    work: np.ndarray,
    channels: np.ndarray,
    top: int,
    bottom: int,
) -> None:
    """For these rows, with the prediction in `work`, puts the innovation and the change there, and fills `channels`."""
    counts, times = events
    width, white, per_interval = counts.shape[2], scales[3], scales[4]
    summed, sums = np.empty((5, width + 2), np.float32), np.empty((12, width), np.float32)
    log_i, change, variation, all_variation = summed[0], summed[1], summed[2], summed[3]
    for y in range(top, bottom):
        _sum_events(y, fixed, totals, counts, scales, summed)
        if y % 2 == 0:
            sums[:] = 0
        scene, offset, keyframe, other, anchor = state[0, y], state[1, y], fixed[2, y], fixed[3, y], fixed[0, y]
        prediction, innovation, kept_change, off, on = work[0, y], work[1, y], work[2, y], counts[0, y], counts[1, y]
        for x in range(width):
            innovation[x] = min(max(log_i[x] + offset[x] - prediction[x], -_MAX_CHANGE), _MAX_CHANGE)
            kept_change[x] = change[x]
        for x in range(width):
            sums[0, x] += prediction[x] - white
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
            sums[6, x] += keyframe[x] - prediction[x]
            sums[7, x] += other[x] - prediction[x]
        for x in range(width):
            sums[11, x] += np.float32(off[x]) + np.float32(on[x])
        if y % 2:
            for plane in range(12):
                _halve(sums[plane], channels[plane, y // 2])
            activity, timing, time = channels[10, y // 2], channels[11, y // 2], times[y // 2]
            for x in range(width // 2):
                activity[x] = np.sqrt(activity[x] / (activity[x] + _BUSY_VARIATION))
                timing[x] = min((HALF * time[x] * per_interval - timing[x]) / (timing[x] + np.float32(0.1)), ONE)


@compiled
def slopes(picture: np.ndarray, y: int, across: np.ndarray, down: np.ndarray) -> None:
    above, row, below = picture[max(y - 1, 0)], picture[y], picture[min(y + 1, len(picture) - 1)]
    across[0] = across[len(row) - 1] = 0
    for x in range(len(row) - 2):
        across[x + 1] = HALF * (row[x + 2] - row[x])
    for x in range(len(row)):
        down[x] = HALF * (below[x] - above[x])


@compiled
def add_products(scene: np.ndarray, work: np.ndarray, context: np.ndarray, top: int, bottom: int) -> None:
    width = scene.shape[1]
    sums, across, down = np.zeros((7, width), np.float32), np.empty(width, np.float32), np.empty(width, np.float32)
    for y in range(top, bottom):
        slopes(work[0], y, across, down)
        before, prediction, innovation, change = scene[y], work[0, y], work[1, y], work[2, y]
        for x in range(width):
            sums[0, x] += across[x] * across[x]
            sums[1, x] += down[x] * down[x]
            sums[2, x] += across[x] * down[x]
        for x in range(width):
            missed = before[x] + change[x] - prediction[x]
            sums[3, x] += across[x] * missed
            sums[4, x] += down[x] * missed
        for x in range(width):
            sums[5, x] += across[x] * innovation[x]
            sums[6, x] += down[x] * innovation[x]
        if y % CELL == CELL - 1:
            for product in range(7):
                for cell in range(width // CELL):
                    total = ZERO
                    for x in range(CELL):
                        total += sums[product, np.uint64(CELL * cell + x)]
                    context[product, y // CELL, cell] = total * np.float32(1 / CELL**2)
            sums[:] = 0


@compiled
def move_memory(memory: np.ndarray, flow: np.ndarray, channels: np.ndarray, top: int, bottom: int) -> None:
    """`memory` is the last four channels. All but the reference's error move with the scene."""
    height, width = memory.shape[1:]
    error, recent, long, line = memory[0].reshape(-1), memory[2].reshape(-1), memory[3].reshape(-1), np.uint64(width)
    for y in range(top // 2, bottom // 2):
        across, down, out = flow[0, 2 * y // BLOCK], flow[1, 2 * y // BLOCK], channels[12:, y]
        for x in range(width):
            block = np.uint64(2 * x // BLOCK)
            from_x, from_y = np.float32(x) + HALF * across[block], np.float32(y) + HALF * down[block]
            out[1, x] = memory[1, y, x]
            if not (-QUARTER <= from_x < width - ONE + QUARTER and -QUARTER <= from_y < height - ONE + QUARTER):
                out[0, x], out[2, x], out[3, x] = UNKNOWN_ERROR, ZERO, ZERO  # It has come in from outside.
                continue
            out[0, x] = error[np.uint64(np.int32(from_y + HALF)) * line + np.uint64(np.int32(from_x + HALF))]
            left, up = min(np.int32(from_x), np.int32(width - 2)), min(np.int32(from_y), np.int32(height - 2))
            u, v = min(max(from_x - np.float32(left), ZERO), ONE), min(max(from_y - np.float32(up), ZERO), ONE)
            a = np.uint64(up) * line + np.uint64(left)
            b, c, d = a + np.uint64(1), a + line, a + line + np.uint64(1)
            wa, wb, wc, wd = (ONE - u) * (ONE - v), u * (ONE - v), (ONE - u) * v, u * v
            out[2, x] = wa * recent[a] + wb * recent[b] + wc * recent[c] + wd * recent[d]
            out[3, x] = wa * long[a] + wb * long[b] + wc * long[c] + wd * long[d]


@compiled
def add_residuals(
    prediction: np.ndarray,
    scene: np.ndarray,
    channels: np.ndarray,
    kept: np.ndarray,
    memory: np.ndarray,
    top: int,
    bottom: int,
) -> None:
    """Sums, along the flow, what each update took off the prediction.

    A ghost stays with its pixels while the scene moves on. In one frame that hardly shows, but in this sum it does.
    """
    width = scene.shape[1]
    sums, taken = np.empty(width, np.float32), np.empty(width // 2, np.float32)
    for y in range(top, bottom, 2):
        for x in range(width):
            sums[x] = prediction[y, x] + prediction[y + 1, x] - scene[y, x] - scene[y + 1, x]
        _halve(sums, taken)
        for index in range(2):
            before, after = channels[RESIDUALS + index, y // 2], memory[2 + index, y // 2]
            for x in range(width // 2):  # A large change is something that has been covered or uncovered.
                total = kept[index] * (before[x] + taken[x]) / (ONE + _SUDDEN * taken[x] * taken[x])
                after[x] = min(max(total, -_MAX_RESIDUAL), _MAX_RESIDUAL) + _TINY


@compiled
def move_counts(counts: np.ndarray, totals: np.ndarray, top: int, bottom: int) -> None:
    for polarity in range(2):
        for y in range(top, bottom):
            new, total = counts[polarity, y], totals[polarity, y]
            for x in range(len(new)):
                total[x] += np.float32(new[x])
                new[x] = 0
