"""The paper's network input: the events of one frame, spread over five bins of time."""

import cv2
import numpy as np
from numba import njit

from drivers.formats.events import Columns, Events

BINS = 5
CHANNELS = tuple(f"voxel_{index}" for index in range(BINS))


@njit(nogil=True, cache=True)
def _spread(events: Columns, first_us: int, span_us: int, reduction: int, grid: np.ndarray) -> None:
    ts, xs, ys, ps = events
    cells, plane, width = grid.reshape(-1), np.uint64(grid[0].size), np.uint64(grid.shape[2])
    bins_per_us, weight = np.float32((BINS - 1) / span_us), np.float32(1 / reduction**2)
    for index in range(len(ts)):
        place = min(max(np.float32(ts[index] - first_us) * bins_per_us, np.float32(0)), np.float32(BINS - 1))
        lower = min(np.int32(place), np.int32(BINS - 2))
        sign = np.float32(2 * ps[index] - 1.0) * weight
        upper = sign * (place - np.float32(lower))
        x, y = (xs[index], ys[index]) if reduction == 1 else (xs[index] // reduction, ys[index] // reduction)
        cell = np.uint64(lower) * plane + np.uint64(y) * width + np.uint64(x)  # Unsigned, it needs no range check.
        cells[cell] += sign - upper
        cells[cell + plane] += upper


def reduced(shape: tuple[int, ...], reduction: int) -> tuple[int, int]:
    return -(-shape[0] // reduction), -(-shape[1] // reduction)


def voxel_grid(
    parts: list[Events], shape: tuple[int, ...], reduction: int = 1, standardise: bool = False
) -> np.ndarray:
    """Time runs from the slice's own first event to its last."""
    grid = np.zeros((BINS, *reduced(shape, reduction)), np.float32)
    if parts := [part for part in parts if len(part)]:
        first_us = int(parts[0].t[0])
        for part in parts:
            _spread(part.columns, first_us, int(parts[-1].t[-1]) - first_us or 1, reduction, grid)
    if standardise and len(values := grid[grid != 0]) and (deviation := values.std()):
        grid[grid != 0] = (values - values.mean()) / deviation
    return grid


def resized(picture: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    if picture.shape == shape:
        return picture
    shrinking = shape[0] < picture.shape[0]
    return cv2.resize(picture, shape[::-1], interpolation=cv2.INTER_AREA if shrinking else cv2.INTER_CUBIC)
