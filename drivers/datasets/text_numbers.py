"""Parses lines of numbers, many times as fast as NumPy does."""

import numpy as np
from numba import njit

_OTHER, _GAP, _END = range(3)
_POWERS = 10.0 ** np.arange(309)
_MAX_MANTISSA = np.uint64(10**18)
_TEN, _ONE = np.uint64(10), np.uint64(1)
_HASH, _PLUS, _MINUS, _POINT, _ZERO, _E = b"#+-.0e"
_KINDS = np.zeros(256, np.uint8)
_KINDS[list(b" \t,;\"'\x1a")] = _GAP
_KINDS[list(b"\r\n")] = _END


@njit(cache=True, inline="always")
def _number(text: np.ndarray, at: np.uint64) -> tuple[float, np.uint64]:
    """Returns NaN if there is none, and where it ends."""
    negative = text[at] == _MINUS
    at += np.uint64(negative or text[at] == _PLUS)
    mantissa, exponent, digits, fraction = np.uint64(0), 0, 0, 0
    while True:
        digit = np.uint8(text[at] - _ZERO)
        if digit < 10:
            digits += 1
            if mantissa < _MAX_MANTISSA:
                mantissa, exponent = mantissa * _TEN + np.uint64(digit), exponent - fraction
            else:
                exponent += 1 - fraction
        elif text[at] == _POINT and not fraction:
            fraction = 1
        else:
            break
        at += _ONE
    if text[at] | 32 == _E and digits:
        sign = -1 if text[at + _ONE] == _MINUS else 1
        at += _ONE + np.uint64(sign < 0 or text[at + _ONE] == _PLUS)
        power = digits = 0
        while np.uint8(text[at] - _ZERO) < 10:
            power, digits, at = min(power * 10 + int(np.int64(text[at])) - _ZERO, 999), 1, at + _ONE
        exponent += sign * power
    if not digits or abs(exponent) > 280:
        return np.nan, at
    # Without its trailing zeros, a whole number that was written as 1.230000000000000000e+02 stays whole.
    while exponent < 0 and mantissa >> np.uint64(53) and not mantissa % _TEN:
        mantissa, exponent = mantissa // _TEN, exponent + 1
    value = float(mantissa)
    if exponent:
        value = value / _POWERS[-exponent] if exponent < 0 else value * _POWERS[exponent]
    return -value if negative else value, at


@njit(nogil=True, cache=True)
def parse_rows(text: np.ndarray, targets: np.ndarray, out: np.ndarray) -> tuple[int, int]:
    """Puts cell i of each line into `out[targets[i]]`, or skips it if that is -1. `text` must end in a newline.

    Returns the number of rows, and where the first bad line starts, or -1.
    """
    at = line = np.uint64(0)
    rows = cell = found = 0
    while at < len(text):
        kind = _KINDS[text[at]]
        if kind == _GAP:
            at += _ONE
        elif kind == _END:
            if cell and found < len(out):
                return rows, int(np.int64(line))
            rows += cell > 0
            cell = found = 0
            at = line = at + _ONE
        elif text[at] == _HASH:
            while _KINDS[text[at]] != _END:
                at += _ONE
        elif cell >= len(targets):
            return rows, int(np.int64(line))
        elif targets[cell] < 0:
            while _KINDS[text[at]] == _OTHER:
                at += _ONE
            cell += 1
        else:
            value, at = _number(text, at)
            if np.isnan(value) or (_KINDS[text[at]] == _OTHER and text[at] != _HASH):
                return rows, int(np.int64(line))
            out[targets[cell], rows] = value
            cell, found = cell + 1, found + 1
    return rows, -1
