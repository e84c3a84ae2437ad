"""A 3×3 binomial filter, for loops that make a picture row by row."""

import numpy as np

from capture_app.reconstruction.flow_filter.inputs import QUARTER
from capture_app.reconstruction.flow_filter.warp import compiled


@compiled
def smooth_across(row: np.ndarray, out: np.ndarray) -> None:
    """`row` has room for a margin of one pixel."""
    row[0], row[-1] = row[1], row[-2]
    for x in range(len(out)):
        out[x] = QUARTER * (row[x] + row[x + 1] + row[x + 1] + row[x + 2])


@compiled
def smooth_down(rows: np.ndarray, y: int, height: int, out: np.ndarray) -> None:
    """`rows` holds row `y` and its two neighbours, each at its number modulo 3."""
    above, row, below = rows[max(y - 1, 0) % 3], rows[y % 3], rows[min(y + 1, height - 1) % 3]
    for x in range(len(row)):
        out[x] = QUARTER * (above[x] + row[x] + row[x] + below[x])
