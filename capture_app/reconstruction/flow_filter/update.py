"""Applies the network's answer. It is a weight for each term and 2×2 pixels, and the terms are at full size."""

import numpy as np

from capture_app.reconstruction.flow_filter import event_slice
from capture_app.reconstruction.flow_filter.inputs import HALF, ONE, QUARTER, ZERO, Scales
from capture_app.reconstruction.flow_filter.lucas_kanade import slopes
from capture_app.reconstruction.flow_filter.memory import add_residuals
from capture_app.reconstruction.flow_filter.quantised import decode_row, exp, sigmoid
from capture_app.reconstruction.flow_filter.warp import compiled

# These lead from the prediction to other pictures, and share one weight with it.
SHARES = ("innovation", "to_keyframe", "to_other", "to_previous")
_SCENE_GAINS = {
    **{"blurred_innovation": 0.2, "small_innovation": 0.2, "fired_innovation": 0.2, "event_change": 0.15},
    **{"slope_x": 0.3, "slope_y": 0.3, "curvature": 0.3, "one": 0.05},
    **{"tiny_innovation": 0.2, "polarity": 0.2, "since_last_event": 0.3, "earliness": 0.3},
}
_OFFSET_GAINS = {"small_to_scene": 0.1, "event_change": 0.1}
FRACTIONS = ("to_scene", "to_zero")  # Of the offset's way there.
SCENE_TERMS, OFFSET_TERMS = (*SHARES, *_SCENE_GAINS), (*_OFFSET_GAINS, *FRACTIONS)
GAINS = np.array([*_SCENE_GAINS.values(), *_OFFSET_GAINS.values()], np.float32)
SCENE, TERMS, CONSTANT = len(SCENE_TERMS), len(SCENE_TERMS) + len(OFFSET_TERMS), SCENE_TERMS.index("one")
MAPS = TERMS + 4  # Then come the two errors, and the shares of the two residuals that go into the constant term.
_DARKEST, _BRIGHTEST, _MAX_OFFSET = np.float32(-10), np.float32(4), np.float32(100)
_MAX_CURVATURE = np.float32(0.3)  # Or sharpening, frame after frame, could run away.


@compiled
def scene_terms(
    y: int, fixed: np.ndarray, new: np.ndarray, state: np.ndarray, work: np.ndarray, scales: Scales, terms: np.ndarray
) -> None:
    """`new` is this row of the slice's records."""
    height, width = work.shape[1:]
    up, down, threshold = max(y - 1, 0), min(y + 1, height - 1), scales.threshold
    prediction, innovation, change = work[0, y], work[1, y], work[2, y]
    keyframe, other, previous = fixed[2, y], fixed[3, y], state[0, y]
    for x in range(width):
        terms[1, x] = keyframe[x] - prediction[x]
        terms[2, x] = other[x] - prediction[x]
        terms[3, x] = previous[x] - prediction[x]
    above, below, blurred, column = work[1, up], work[1, down], terms[4], terms[11]
    for x in range(width):
        column[x] = QUARTER * (above[x] + below[x] + innovation[x] + innovation[x])
    blurred[0], blurred[width - 1] = column[0], column[width - 1]
    for x in range(width - 2):
        blurred[x + 1] = QUARTER * (column[x] + column[x + 2] + column[x + 1] + column[x + 1])
    for x in range(width):
        terms[0, x], terms[5, x] = innovation[x], min(max(innovation[x], -threshold), threshold)
        terms[12, x] = min(max(innovation[x], -HALF * threshold), HALF * threshold)
    for x in range(width):
        terms[6, x], terms[7, x], terms[11, x] = innovation[x] if change[x] != ZERO else ZERO, change[x], ONE
    slopes(work[0], y, terms[8], terms[9])
    above, below, curvature = work[0, up], work[0, down], terms[10]
    curvature[0] = curvature[width - 1] = 0
    for x in range(width - 2):
        around = QUARTER * (above[x + 1] + below[x + 1] + prediction[x] + prediction[x + 2])
        curvature[x + 1] = min(max(around - prediction[x + 1], -_MAX_CURVATURE), _MAX_CURVATURE)
    step, since, earliness = terms[13], terms[14], terms[15]
    for x in range(width):
        step[x] = HALF * threshold * scales.direction * event_slice.polarity(new[x])
        earliness[x] = max(ONE - event_slice.time(new[x]) * scales.per_time_unit, ZERO)
    for x in range(width):  # At its last event, a pixel was exactly at its reference.
        fired = np.float32(change[x] != ZERO)
        since[x] = fired * (min(max((prediction[x] - previous[x]) * earliness[x], -threshold), threshold) - step[x])
        earliness[x] = fired * step[x] * (earliness[x] + earliness[x] - ONE)


@compiled
def offset_terms(
    y: int, scene: np.ndarray, state: np.ndarray, work: np.ndarray, threshold: np.float32, terms: np.ndarray
) -> None:
    prediction, innovation, change, offset = work[0, y], work[1, y], work[2, y], state[1, y]
    for x in range(len(scene)):
        to_scene = scene[x] - prediction[x] - innovation[x]
        terms[SCENE + 2, x], terms[SCENE, x] = to_scene, min(max(to_scene, -threshold), threshold)
    for x in range(len(scene)):
        terms[SCENE + 3, x], terms[SCENE + 1, x] = -offset[x], change[x]


@compiled
def add_terms(
    start: np.ndarray, weights: np.ndarray, terms: np.ndarray, first: int, last: int, out: np.ndarray
) -> None:
    """The terms come in fours, and their weights are at half the size."""
    for term in range(first, last, 4):
        a, b, c, d = weights[term], weights[term + 1], weights[term + 2], weights[term + 3]
        e, f, g, h = terms[term], terms[term + 1], terms[term + 2], terms[term + 3]
        if term == first:
            for x in range(len(out)):
                out[x] = start[x]
        for x in range(len(a)):
            even, odd = 2 * x, 2 * x + 1
            out[even] += a[x] * e[even] + b[x] * f[even] + c[x] * g[even] + d[x] * h[even]
            out[odd] += a[x] * e[odd] + b[x] * f[odd] + c[x] * g[odd] + d[x] * h[odd]


@compiled
def _weigh(maps: np.ndarray, y: int, moved: np.ndarray, weights: np.ndarray, errors: np.ndarray) -> None:
    decode_row(maps, y, weights)
    width = weights.shape[1]
    a, b, c, d = weights[0], weights[1], weights[2], weights[3]
    for row in a, b, c, d:
        for x in range(width):
            row[x] = exp(row[x])
    for x in range(width):
        share = ONE / (ONE + a[x] + b[x] + c[x] + d[x])
        a[x], b[x], c[x], d[x] = a[x] * share, b[x] * share, c[x] * share, d[x] * share
    for index in range(len(SHARES), MAPS):
        row = weights[index]
        if index < len(SHARES) + len(GAINS):
            gain = GAINS[index - len(SHARES)]
            for x in range(width):
                row[x] *= gain
        else:
            for x in range(width):
                row[x] = sigmoid(row[x])
    constant = weights[CONSTANT]
    for index in range(2):
        error, forecast, residual, share = (
            errors[index, y],
            weights[TERMS + index],
            moved[2 + index, y],
            weights[TERMS + 2 + index],
        )
        for x in range(width):
            error[x] = forecast[x]
            constant[x] += share[x] * residual[x]


@compiled
def fuse(
    maps: np.ndarray,
    fixed: np.ndarray,
    records: np.ndarray,
    state: np.ndarray,
    moved: np.ndarray,
    work: np.ndarray,
    scales: Scales,
    kept: np.ndarray,
    results: tuple[np.ndarray, np.ndarray],
    top: int,
    bottom: int,
) -> None:
    """Fills these rows of the `results`, which are the new state and the new memory."""
    new_state, new_memory = results
    width, white = work.shape[2], scales.white
    terms, weights = np.empty((TERMS, width), np.float32), np.empty((MAPS, width // 2), np.float32)
    for y in range(top, bottom):
        if y % 2 == 0:
            _weigh(maps, y // 2, moved, weights, new_memory)
        scene, offset = new_state[0, y], new_state[1, y]
        scene_terms(y, fixed, records[y], state, work, scales, terms)
        add_terms(work[0, y], weights, terms, 0, SCENE, scene)
        for x in range(width):
            scene[x] = min(max(scene[x], white + _DARKEST), white + _BRIGHTEST)
        offset_terms(y, scene, state, work, scales.threshold, terms)
        add_terms(state[1, y], weights, terms, SCENE, TERMS, offset)
        for x in range(width):
            offset[x] = min(max(offset[x], -_MAX_OFFSET), _MAX_OFFSET)
        if y % 2:
            add_residuals(y - 1, work[0], new_state[0], moved, kept, new_memory)
