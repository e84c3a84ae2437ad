"""Solves for the optical flow that the prediction lacks, at three scales in two windows. The network chooses."""

import numpy as np

from capture_app.reconstruction.flow_filter.warp import compiled

CELL = 8
_SCALES = [f"{window}_{scale}" for window in ("near", "far") for scale in ("fine", "middle", "coarse")]
# For each cell. With x and y for the prediction's slopes, t for the change that it misses and i for the innovation,
# the first five are the means that the method needs.
PRODUCTS = ("xx", "yy", "xy", "xt", "yt", "xi", "yi")
SOLUTIONS = (
    *(f"{axis}_{scale}" for axis in "xy" for scale in _SCALES),
    *PRODUCTS[3:],
    *(f"energy_{s}" for s in _SCALES),
)
_FLAT = np.array([2e-3, 1e-4, 3e-5], np.float32)  # Squared slopes, below which a scale says little of the flow.
_DAMPING, _MAX_STEP, _SOME_TEXTURE = np.float32(0.03), np.float32(8), np.float32(0.01)
_EIGHTH, _QUARTER, _HALF, _THREE = np.float32(0.125), np.float32(0.25), np.float32(0.5), np.float32(3)


@compiled
def slopes(picture: np.ndarray, y: int, across: np.ndarray, down: np.ndarray) -> None:
    above, row, below = picture[max(y - 1, 0)], picture[y], picture[min(y + 1, len(picture) - 1)]
    across[0] = across[len(row) - 1] = 0
    for x in range(len(row) - 2):
        across[x + 1] = _HALF * (row[x + 2] - row[x])
    for x in range(len(row)):
        down[x] = _HALF * (below[x] - above[x])


@compiled
def add_products(scene: np.ndarray, work: np.ndarray, products: np.ndarray, top: int, bottom: int) -> None:
    """At full size. `work` holds the prediction, the innovation and the events' change."""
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
                    total = np.float32(0)
                    for x in range(CELL):
                        total += sums[product, np.uint64(CELL * cell + x)]
                    products[product, y // CELL, cell] = total * np.float32(1 / CELL**2)
            sums[:] = 0


@compiled
def _next_scale(pair: np.ndarray, spacing: int) -> tuple[np.ndarray, np.ndarray]:
    """Halves a picture and its change. Also returns the five products at that size."""
    _, height, width = pair.shape
    halved = np.empty((2, height // 2, width // 2), np.float32)
    products, columns = np.empty((5, height // 2, width // 2), np.float32), np.empty((3, width + 2), np.float32)
    picture, change, rising, per_pixel = columns[0], columns[1], columns[2], np.float32(1 / spacing)
    across, down = np.empty(width // 2, np.float32), np.empty(width // 2, np.float32)
    for y in range(height // 2):
        rows = max(2 * y - 1, 0), 2 * y, 2 * y + 1, min(2 * y + 2, height - 1)
        for which in 1, 0:
            a, b, c, d = pair[which, rows[0]], pair[which, rows[1]], pair[which, rows[2]], pair[which, rows[3]]
            for x in range(width):
                columns[which, x + 1] = _EIGHTH * (a[x] + d[x] + _THREE * (b[x] + c[x]))
        for x in range(width):
            rising[x + 1] = _QUARTER * per_pixel * (c[x] + d[x] - a[x] - b[x])
        for column in picture, change, rising:
            column[0], column[width + 1] = column[1], column[width]
        t = halved[1, y]
        for column, out in (picture, halved[0, y]), (change, t), (rising, down):
            for x in range(width // 2):
                out[x] = _EIGHTH * (
                    column[2 * x] + column[2 * x + 3] + _THREE * (column[2 * x + 1] + column[2 * x + 2])
                )
        for x in range(width // 2):
            across[x] = (
                _QUARTER * per_pixel * (picture[2 * x + 2] + picture[2 * x + 3] - picture[2 * x] - picture[2 * x + 1])
            )
        for index, (first, second) in enumerate(
            ((across, across), (down, down), (across, down), (across, t), (down, t))
        ):
            out = products[index, y]
            for x in range(width // 2):
                out[x] = first[x] * second[x]
    return halved, products


@compiled
def _pooled(planes: np.ndarray) -> np.ndarray:
    pooled = np.empty((5, planes.shape[1] // 2, planes.shape[2] // 2), np.float32)
    for index in range(5):
        for y in range(pooled.shape[1]):
            upper, lower, out = planes[index, 2 * y], planes[index, 2 * y + 1], pooled[index, y]
            for x in range(len(out)):
                out[x] = _QUARTER * (upper[2 * x] + upper[2 * x + 1] + lower[2 * x] + lower[2 * x + 1])
    return pooled


@compiled
def _solve(products: np.ndarray, scale: int, far: int, out: np.ndarray) -> None:
    """The far window has twice the spacing, and five cells a side instead of three."""
    _, height, width = products.shape
    reach, flat = 1 + far, _FLAT[scale]
    column, sums = np.empty(width + 2 * reach, np.float32), np.empty((5, width), np.float32)
    results, share = np.empty((3, width), np.float32), np.float32(1 / (2 * reach + 1) ** 2)
    for y in range(height):
        sums[:] = 0
        for index in range(5):
            column[:] = 0
            inside, total = column[reach:], sums[index]
            for row in range(max(y - reach, 0), min(y + reach + 1, height)):
                values = products[index, row]
                for x in range(width):
                    inside[x] += share * values[x]
            for shift in range(2 * reach + 1):
                shifted = column[shift:]
                for x in range(width):
                    total[x] += shifted[x]
        for x in range(width):
            damping = flat + _DAMPING * (sums[0, x] + sums[1, x])
            xx, yy, xy, xt, yt = sums[0, x] + damping, sums[1, x] + damping, sums[2, x], sums[3, x], sums[4, x]
            determinant = xx * yy - xy * xy
            results[0, x] = min(max((yy * xt - xy * yt) / determinant, -_MAX_STEP), _MAX_STEP)
            results[1, x] = min(max((xx * yt - xy * xt) / determinant, -_MAX_STEP), _MAX_STEP)
            results[2, x] = (xx + yy) / (np.float32(10) * flat)
        for index, first in enumerate((0, 6, 16)):
            for row in range(y << far, (y + 1) << far):
                result, target = results[index], out[first + 3 * far + scale, row]
                for x in range(len(target)):
                    target[x] = result[np.uint64(x >> far)]


@compiled
def solve(products: np.ndarray, pair: np.ndarray, out: np.ndarray) -> None:
    """Fills `out` with the SOLUTIONS. `pair` is the picture and the change that the prediction misses, at half size."""
    pair, quarter = _next_scale(pair, 2)
    pair, eighth = _next_scale(pair, 4)
    middle = _pooled(quarter)
    for scale, near in enumerate((products, middle, eighth)):
        _solve(near, scale, 0, out)
    for scale, far in enumerate((_pooled(products), _pooled(middle), _next_scale(pair, 8)[1])):
        _solve(far, scale, 1, out)
    for index in range(4):
        for y in range(products.shape[1]):
            for x in range(products.shape[2]):
                out[12 + index, y, x] = products[3 + index, y, x] / (
                    products[0, y, x] + products[1, y, x] + _SOME_TEXTURE
                )
