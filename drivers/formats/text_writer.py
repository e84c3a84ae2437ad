"""Encodes events as the text that E2VID reads: the sensor's size, then a line of seconds, x, y and p for each."""

import numpy as np
from numba import njit

from drivers.formats.events import Columns, Events, Size

_MAX_LINE_BYTES = 36
_ZERO, _POINT, _SPACE, _NEWLINE = b"0. \n"


def text_header(size: Size) -> bytes:
    return f"{size.width} {size.height}\n".encode()


def encode_text(events: Events) -> bytes:
    text = np.empty(_MAX_LINE_BYTES * len(events), np.uint8)
    return text[: _encode(events.columns, text)].tobytes()


@njit(nogil=True, cache=True)
def _encode(events: Columns, text: np.ndarray) -> int:
    ts, xs, ys, ps = events
    at = 0
    for index in range(len(ts)):
        for number, digits, after in (
            (ts[index] // 1_000_000, 1, _POINT),
            (ts[index] % 1_000_000, 6, _SPACE),
            (np.int64(xs[index]), 1, _SPACE),
            (np.int64(ys[index]), 1, _SPACE),
            (np.int64(ps[index]), 1, _NEWLINE),
        ):
            limit = 10**digits
            while number >= limit:
                digits, limit = digits + 1, limit * 10
            for place in range(at + digits - 1, at - 1, -1):
                text[place], number = _ZERO + number % 10, number // 10
            text[at + digits] = after
            at += digits + 1
    return at
