"""Encodes EVT3 that Metavision reads."""

import numpy as np
from numba import njit

from drivers.formats.events import Columns, Events, Size
from drivers.formats.evt3 import ADDR_X, ADDR_Y, EXT_TRIGGER, TIME_HIGH, TIME_LOW, VECT_8, VECT_12, VECT_BASE_X

_HIGH_EVERY_US = 16  # As the sensor does, so that time advances in the dark.
_GROUP = 32  # OpenEB reads vectors only as whole groups of 12 + 12 + 8 columns.
_GROUP_WORDS = 4


@njit(nogil=True, cache=True)
def _encode(
    events: Columns,
    width: int,
    next_high_us: int,
    until_us: int,
    words: np.ndarray,
) -> tuple[int, int]:
    ts, xs, ys, ps = events
    written = index = 0
    now = row = -1
    while True:
        t = ts[index] if index < len(ts) else until_us - 1
        while next_high_us <= t:
            words[written] = TIME_HIGH << 12 | (next_high_us >> 12) & 0xFFF
            written += 1
            next_high_us += _HIGH_EVERY_US
        if index == len(ts):
            return written, next_high_us
        x, y, p = np.int64(xs[index]), int(np.int64(ys[index])), np.int64(ps[index])
        if t != now:
            words[written] = TIME_LOW << 12 | t & 0xFFF
            written += 1
        if t != now or y != row:
            words[written] = ADDR_Y << 12 | y
            written += 1
        now, row = t, y

        base = x - x % _GROUP
        mask, end = 1 << (x - base), index + 1
        while (
            end < len(ts) and ts[end] == t and ys[end] == y and ps[end] == p and xs[end - 1] < xs[end] < base + _GROUP
        ):
            mask |= 1 << (xs[end] - base)
            end += 1
        if end - index >= _GROUP_WORDS and base + _GROUP <= width:
            words[written] = VECT_BASE_X << 12 | p << 11 | base
            words[written + 1] = VECT_12 << 12 | mask & 0xFFF
            words[written + 2] = VECT_12 << 12 | (mask >> 12) & 0xFFF
            words[written + 3] = VECT_8 << 12 | mask >> 24
            written += _GROUP_WORDS
            index = end
        else:
            words[written] = ADDR_X << 12 | p << 11 | x
            written += 1
            index += 1


class Evt3Writer:
    def __init__(self, size: Size, start_us: int = 0) -> None:
        self._size = size
        self._until_us = start_us
        self._next_high_us = start_us - start_us % _HIGH_EVERY_US

    def encode(self, events: Events, until_us: int, triggers: np.ndarray | None = None) -> bytes:
        """Returns the stream from the previous call's `until_us` up to this one's."""
        parts = []
        for t_us, rising, channel in [] if triggers is None else triggers.tolist():
            earlier, events = events.split(t_us)
            parts.append(self._encode(earlier, t_us))
            words = (
                TIME_HIGH << 12 | t_us >> 12 & 0xFFF,
                TIME_LOW << 12 | t_us & 0xFFF,
                EXT_TRIGGER << 12 | (channel & 15) << 8 | rising,
            )
            parts.append(np.array(words, "<u2").tobytes())
        return b"".join([*parts, self._encode(events, until_us)])

    def _encode(self, events: Events, until_us: int) -> bytes:
        if len(events):
            if events.t[0] < self._until_us or events.t[-1] >= until_us or (events.t[1:] < events.t[:-1]).any():
                raise ValueError("events must be in time order, and inside the interval that is being encoded")
            if events.x.max() >= self._size.width or events.y.max() >= self._size.height:
                raise ValueError(f"events must lie on the {self._size} sensor")
        self._until_us = until_us
        highs = max(until_us - self._next_high_us, 0) // _HIGH_EVERY_US + 1
        words = np.empty(3 * len(events) + highs, "<u2")
        written, self._next_high_us = _encode(events.columns, self._size.width, self._next_high_us, until_us, words)
        return words[:written].tobytes()
