"""A sensor's times now and then step back, and everything downstream needs them in order."""

import numpy as np
from numba import njit


@njit(nogil=True, cache=True)
def put_in_order(times: np.ndarray, clock_us: int) -> int:
    """Moves a time that steps back up to the one before it, in place. Returns the clock for the next call."""
    later, steps_back = times[1:], np.int64(0)
    for index in range(len(later)):  # Far quicker than the mending, which is seldom needed.
        steps_back |= later[index] - times[index]
    if len(times) and times[0] >= clock_us and steps_back >= 0:
        return times[-1]
    for index in range(len(times)):
        clock_us = times[index] = max(times[index], clock_us)
    return clock_us
