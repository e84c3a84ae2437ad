"""The built-in networks compute in 8-bit integers. These are the codes of their inputs and of their maps."""

import numpy as np

from capture_app.reconstruction.flow_filter.warp import compiled

ZERO_CODE, INPUT_STEP, MAP_STEP = 128, 1 / 32, 1 / 16
_KNEE, _SLOPE_BEYOND = np.float32(2), np.float32(0.2)


@compiled
def encode(values: np.ndarray, middle: np.float32, gain: np.float32, codes: np.ndarray) -> None:
    """Large values are compressed."""
    for x in range(len(codes)):
        value = gain * (values[x] - middle)
        value = _SLOPE_BEYOND * value + (np.float32(1) - _SLOPE_BEYOND) * min(max(value, -_KNEE), _KNEE)
        code = value * np.float32(1 / INPUT_STEP) + np.float32(ZERO_CODE + 0.5)
        codes[x] = np.int32(min(max(code, np.float32(0)), np.float32(255)))


@compiled
def decode_row(maps: np.ndarray, y: int, out: np.ndarray) -> None:
    """Gives a row of each map. In `maps`, each has four channels: one for each place in 2×2."""
    for index in range(len(out)):
        first = 4 * index + 2 * (y % 2)
        left, right, row = maps[first, y // 2], maps[first + 1, y // 2], out[index]
        for x in range(len(left)):
            row[2 * x] = (np.float32(left[x]) - np.float32(ZERO_CODE)) * np.float32(MAP_STEP)
            row[2 * x + 1] = (np.float32(right[x]) - np.float32(ZERO_CODE)) * np.float32(MAP_STEP)


@compiled
def exp(value: np.float32) -> np.float32:
    """Near enough for a map's range. Unlike the exact one, it is computed for many values at once."""
    power = np.float32(1) + value * np.float32(1 / 32) + value * value * np.float32(1 / 2048)
    for _ in range(5):
        power *= power
    return power


@compiled
def sigmoid(value: np.float32) -> np.float32:
    return np.float32(1) / (np.float32(1) + exp(-value))
