"""Moves a picture along its optical flow, frame after frame, with little loss of sharpness."""

import numpy as np
from numba import njit

BLOCK = 4  # Pixels a side that share one displacement.
_TAPS = BLOCK + 3
_STILL = np.float32(0.02)  # In pixels.
_HALF, _ONE, _TWO, _THREE = np.float32(0.5), np.float32(1), np.float32(2), np.float32(3)
compiled = njit(nogil=True, cache=True, fastmath=True, error_model="numpy")


@compiled
def _catmull_rom(share: np.float32) -> tuple[np.float32, np.float32, np.float32, np.float32]:
    """Unlike OpenCV's cubic, it amplifies no frequency, so it may be applied again and again."""
    rest = _ONE - share
    first, last = -_HALF * share * rest * rest, -_HALF * share * share * rest
    second = _ONE + share * share * ((_THREE * share - _THREE - _TWO) * _HALF)
    return first, second, _ONE - first - second - last, last


@compiled
def warp(source: np.ndarray, flow: np.ndarray, target: np.ndarray, top: int, bottom: int) -> None:
    """Fills these rows of `target`. `flow` holds, for each block, the x and y by which its source lies off."""
    height, width = source.shape
    pixels, out, across = source.reshape(-1), target.reshape(-1), np.empty(_TAPS * BLOCK, np.float32)
    patch = np.empty(_TAPS, np.float32)
    for y in range(top, bottom, BLOCK):
        for x in range(0, width, BLOCK):
            dx, dy = flow[0, y // BLOCK, x // BLOCK], flow[1, y // BLOCK, x // BLOCK]
            if abs(dx) + abs(dy) < _STILL:
                for row in range(BLOCK):
                    for column in range(BLOCK):
                        at = np.uint64((y + row) * width + x + column)  # Unsigned, it needs no range check.
                        out[at] = pixels[at]
                continue
            left, up = x + int(np.floor(dx)) - 1, y + int(np.floor(dy)) - 1
            a, b, c, d = _catmull_rom(dx - np.floor(dx))
            inside = 0 <= left <= width - _TAPS
            for row in range(_TAPS):
                line = min(max(up + row, 0), height - 1) * width
                if inside:
                    for column in range(_TAPS):
                        patch[column] = pixels[np.uint64(line + left + column)]
                else:
                    for column in range(_TAPS):
                        patch[column] = pixels[np.uint64(line + min(max(left + column, 0), width - 1))]
                for column in range(BLOCK):
                    value = a * patch[column] + b * patch[column + 1] + c * patch[column + 2] + d * patch[column + 3]
                    across[row * BLOCK + column] = value
            a, b, c, d = _catmull_rom(dy - np.floor(dy))
            for row in range(BLOCK):
                for column in range(BLOCK):
                    k = row * BLOCK + column
                    value = (
                        a * across[k] + b * across[k + BLOCK] + c * across[k + 2 * BLOCK] + d * across[k + 3 * BLOCK]
                    )
                    out[np.uint64((y + row) * width + x + column)] = value
