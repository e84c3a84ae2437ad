"""Tells whether an opening made more events than could be read out."""

import numpy as np

from capture_app.analysis.segmentation.ticks import TICK

_NEARBY_TICKS = 12
_MIN_SECONDS = 0.008


def saturated(rows: np.ndarray, width: int) -> bool:
    """`rows` counts events by tick and row.

    A sensor that cannot keep up reads its rows in turn: some are silent while others pour, and then it is their turn.
    """
    pouring = rows > width / 4
    windows = np.lib.stride_tricks.sliding_window_view(
        np.pad(pouring, [(_NEARBY_TICKS,) * 2, (0, 0)]), _NEARBY_TICKS, 0
    )
    poured = windows.max(axis=2)
    waiting = (rows < width / 50) & poured[: len(rows)] & poured[_NEARBY_TICKS + 1 :]
    starved = (waiting.mean(axis=1) > 0.15) & (pouring.mean(axis=1) > 0.05)
    return bool(starved.sum() * TICK >= _MIN_SECONDS)
