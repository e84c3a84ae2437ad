"""What the filter remembers at half size: the network's two forecasts of its errors, and two sums of residuals."""

import numpy as np

from capture_app.reconstruction.flow_filter.inputs import HALF, ONE, QUARTER, ZERO, halve
from capture_app.reconstruction.flow_filter.warp import BLOCK, compiled

LOG_ERRORS = -5.0, 1.0  # The logarithms of the mean errors that 0 and 1 stand for.
UNKNOWN_ERROR = np.float32(0.85)
_SUDDEN, _MAX_RESIDUAL = np.float32(3), np.float32(1.5)
_TINY = np.float32(1e-9)  # Denormals are slow.


@compiled
def move_memory(memory: np.ndarray, flow: np.ndarray, moved: np.ndarray, top: int, bottom: int) -> None:
    """All but the reference's error move with the scene."""
    height, width = memory.shape[1:]
    error, recent, long, line = memory[0].reshape(-1), memory[2].reshape(-1), memory[3].reshape(-1), np.uint64(width)
    for y in range(top // 2, bottom // 2):
        across, down, out = flow[0, 2 * y // BLOCK], flow[1, 2 * y // BLOCK], moved[:, y]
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
    y: int, prediction: np.ndarray, scene: np.ndarray, moved: np.ndarray, kept: np.ndarray, memory: np.ndarray
) -> None:
    """Sums, along the flow, what each update took off the prediction. `y` is the upper of two rows.

    A ghost stays with its pixels while the scene moves on. In one frame that hardly shows, but in this sum it does.
    """
    width = scene.shape[1]
    sums, taken = np.empty(width, np.float32), np.empty(width // 2, np.float32)
    for x in range(width):
        sums[x] = prediction[y, x] + prediction[y + 1, x] - scene[y, x] - scene[y + 1, x]
    halve(sums, taken)
    for index in range(2):
        before, after = moved[2 + index, y // 2], memory[2 + index, y // 2]
        for x in range(width // 2):  # A large change is something that has been covered or uncovered.
            total = kept[index] * (before[x] + taken[x]) / (ONE + _SUDDEN * taken[x] * taken[x])
            after[x] = min(max(total, -_MAX_RESIDUAL), _MAX_RESIDUAL) + _TINY
