"""The paper's network input: the events of one frame, spread over five bins of time."""

import cv2
import numpy as np
from numba import njit

from drivers.events.batch import Columns, Events

BINS = 5
PLANES = tuple(f"voxel_{index}" for index in range(BINS))


@njit(nogil=True, cache=True)
def _spread(events: Columns, first_us: int, span_us: int, reduction: int, grid: np.ndarray) -> None:
    ts, xs, ys, ps = events
    bins_per_us, weight = (BINS - 1) / span_us, 1 / reduction**2
    for index in range(len(ts)):
        place = min(max((ts[index] - first_us) * bins_per_us, 0.0), BINS - 1.0)
        lower = min(int(place), BINS - 2)
        sign = weight * (2.0 * ps[index] - 1)
        x, y = (xs[index], ys[index]) if reduction == 1 else (xs[index] // reduction, ys[index] // reduction)
        grid[lower, y, x] += sign * (lower + 1 - place)
        grid[lower + 1, y, x] += sign * (place - lower)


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
