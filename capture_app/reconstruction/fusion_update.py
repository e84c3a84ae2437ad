"""Applies the fusing network's answer. It is a weight for each term and 2×2 pixels, and the terms are at full size."""

import numpy as np

from capture_app.reconstruction.fusion_inputs import ONE, QUARTER, RESIDUALS, ZERO, slopes
from capture_app.reconstruction.warp import BLOCK, compiled

# Added to the prediction. The first four lead to other pictures, and the rest correct.
SCENE_TERMS = (
    *("innovation", "to_keyframe", "to_other", "to_previous"),
    *("blurred_innovation", "small_innovation", "fired_innovation", "event_change"),
    *("slope_x", "slope_y", "curvature", "one"),
)
OFFSET_TERMS = ("small_to_scene", "event_change", "to_scene", "to_zero")  # Added to the offset.
# The maps are the terms' weights, the two errors, and the shares of the two residuals that go into the constant term.
# Each has four channels for a block, and they come in any groups.
Maps = tuple[np.ndarray, ...]
_SCENE, _TERMS = len(SCENE_TERMS), len(SCENE_TERMS) + len(OFFSET_TERMS)
CONSTANT = SCENE_TERMS.index("one")
_DARKEST, _BRIGHTEST, _MAX_OFFSET = np.float32(-10), np.float32(4), np.float32(100)
_MAX_CURVATURE = np.float32(0.3)  # Or sharpening, frame after frame, could run away.


@compiled
def scene_terms(
    y: int, fixed: np.ndarray, state: np.ndarray, work: np.ndarray, threshold: np.float32, terms: np.ndarray
) -> None:
    height, width = work.shape[1:]
    up, down = max(y - 1, 0), min(y + 1, height - 1)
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
    for x in range(width):
        terms[6, x], terms[7, x], terms[11, x] = innovation[x] if change[x] != ZERO else ZERO, change[x], ONE
    slopes(work[0], y, terms[8], terms[9])
    above, below, curvature = work[0, up], work[0, down], terms[10]
    curvature[0] = curvature[width - 1] = 0
    for x in range(width - 2):
        around = QUARTER * (above[x + 1] + below[x + 1] + prediction[x] + prediction[x + 2])
        curvature[x + 1] = min(max(around - prediction[x + 1], -_MAX_CURVATURE), _MAX_CURVATURE)


@compiled
def offset_terms(
    y: int, scene: np.ndarray, state: np.ndarray, work: np.ndarray, threshold: np.float32, terms: np.ndarray
) -> None:
    prediction, innovation, change, offset = work[0, y], work[1, y], work[2, y], state[1, y]
    for x in range(len(scene)):
        to_scene = scene[x] - prediction[x] - innovation[x]
        terms[_SCENE + 2, x], terms[_SCENE, x] = to_scene, min(max(to_scene, -threshold), threshold)
    for x in range(len(scene)):
        terms[_SCENE + 3, x], terms[_SCENE + 1, x] = -offset[x], change[x]


@compiled
def _add_terms(
    start: np.ndarray, weights: np.ndarray, terms: np.ndarray, first: int, last: int, out: np.ndarray
) -> None:
    for x in range(len(out)):
        out[x] = start[x]
    for term in range(first, last, 4):
        a, b, c, d = weights[term], weights[term + 1], weights[term + 2], weights[term + 3]
        e, f, g, h = terms[term], terms[term + 1], terms[term + 2], terms[term + 3]
        for x in range(len(out)):
            out[x] += a[x] * e[x] + b[x] * f[x] + c[x] * g[x] + d[x] * h[x]


@compiled
def _spread(maps: Maps, y: int, channels: np.ndarray, weights: np.ndarray, errors: np.ndarray) -> None:
    index, constant = 0, weights[CONSTANT]
    for group in maps:
        for channel in range(y % BLOCK, len(group), 4):
            left, right = group[channel, y // BLOCK], group[channel + 1, y // BLOCK]
            if index < _TERMS:
                row = weights[index]
                for x in range(len(left)):
                    row[4 * x] = row[4 * x + 1] = left[x]
                    row[4 * x + 2] = row[4 * x + 3] = right[x]
            elif index < _TERMS + 2:
                row = errors[index - _TERMS, y // 2]
                for x in range(len(left)):
                    row[2 * x], row[2 * x + 1] = left[x], right[x]
            else:
                row = channels[RESIDUALS + index - _TERMS - 2, y // 2]
                for x in range(len(left)):
                    constant[4 * x] = constant[4 * x + 1] = constant[4 * x] + left[x] * row[2 * x]
                    constant[4 * x + 2] = constant[4 * x + 3] = constant[4 * x + 2] + right[x] * row[2 * x + 1]
            index += 1


@compiled
def fuse(
    maps: Maps,
    channels: np.ndarray,
    fixed: np.ndarray,
    state: np.ndarray,
    work: np.ndarray,
    scales: np.ndarray,
    results: tuple[np.ndarray, np.ndarray],
    top: int,
    bottom: int,
) -> None:
    """Fills these rows of the `results`, which are the new state and the new errors."""
    new_state, new_errors = results
    width, white, threshold = work.shape[2], scales[3], scales[5]
    terms, weights = np.empty((_TERMS, width), np.float32), np.empty((_TERMS, width), np.float32)
    for y in range(top, bottom):
        if y % 2 == 0:
            _spread(maps, y, channels, weights, new_errors)
        scene, offset = new_state[0, y], new_state[1, y]
        scene_terms(y, fixed, state, work, threshold, terms)
        _add_terms(work[0, y], weights, terms, 0, _SCENE, scene)
        for x in range(width):
            scene[x] = min(max(scene[x], white + _DARKEST), white + _BRIGHTEST)
        offset_terms(y, scene, state, work, threshold, terms)
        _add_terms(state[1, y], weights, terms, _SCENE, _TERMS, offset)
        for x in range(width):
            offset[x] = min(max(offset[x], -_MAX_OFFSET), _MAX_OFFSET)
