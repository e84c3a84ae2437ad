"""The view of raw events."""

from collections import deque
from collections.abc import Sequence

import numpy as np
from numba import njit

from drivers.formats.events import Columns, Events, Size

NO_EVENT, OFF_EVENT, ON_EVENT = range(3)

_MAX_PAINTED = 300_000


@njit(nogil=True, cache=True)
def _paint(events: Columns, stride: int, picture: np.ndarray) -> None:
    _, xs, ys, ps = events
    for index in range(0, len(xs), stride):
        picture[ys[index], xs[index]] = OFF_EVENT + ps[index]


def paint(parts: Sequence[Events], size: Size) -> np.ndarray:
    picture, stride = np.full(size.shape, NO_EVENT, np.uint8), sum(map(len, parts)) // _MAX_PAINTED + 1
    for events in parts:
        _paint(events.columns, stride, picture)
    return picture


class EventPainter:
    def __init__(self, size: Size) -> None:
        self._size = size
        self._unpainted: deque[Events] = deque()

    def add(self, events: Events) -> None:
        self._unpainted.append(events)

    def paint(self, until_us: int) -> np.ndarray:
        """Shows the events before that time, once."""
        return paint(self.forget(until_us), self._size)

    def forget(self, until_us: int) -> list[Events]:
        parts = []
        while self._unpainted:
            earlier, later = self._unpainted.popleft().split(until_us)
            parts.append(earlier)
            if len(later):
                self._unpainted.appendleft(later)
                break
        return parts
