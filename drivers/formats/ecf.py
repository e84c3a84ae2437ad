"""Decodes ECF, the compression of Metavision's HDF5 files, a chunk at a time.

Every index is checked, so a damaged chunk raises IndexError. Each section's function fills its columns from the bytes
at `at`, and returns where the next section starts.
"""

import numpy as np
from numba import njit

from drivers.formats.events import Columns

FILTER_ID = 0x8ECF


@njit(cache=True, inline="always")
def _number(data: np.ndarray, at: int, width: int) -> int:
    number = 0
    for place in range(width):
        number |= int(np.int64(data[np.uint64(at + place)])) << 8 * place
    return number


@njit(nogil=True, cache=True, boundscheck=True)
def _times(data: np.ndarray, at: int, ts: np.ndarray) -> int:
    now, at, done, shift = _number(data, at, 8), at + 8, 0, 0
    while done < len(ts):
        (step, run), at = divmod(_number(data, at, 1), 16), at + 1
        if step == 15:
            now, shift = now + (run << min(shift, 60)), shift + 4
            continue
        if run == 15:
            run, at = _number(data, at, 2), at + 2
        for index in range(done, done + run):
            ts[np.uint64(index)] = now + step
        now, shift, done = now + step, 0, done + run
    return at


@njit(nogil=True, cache=True, boundscheck=True)
def _runs(data: np.ndarray, at: int, width: int, length_bits: int, values: np.ndarray) -> int:
    """Words of `width` bytes hold a value above a length. The largest length means that the true one follows."""
    done, longest = 0, (1 << length_bits) - 1
    while done < len(values):
        word = _number(data, at, 2) if width == 2 else _number(data, at, 1)
        run, at = word & longest, at + width
        if run == longest:
            run, at = _number(data, at, 2), at + 2
        for index in range(done, done + run):
            values[np.uint64(index)] = word >> length_bits
        done += run
    return at


@njit(nogil=True, cache=True, inline="always")
def _packed(data: np.ndarray, at: int, width: int, xs: np.ndarray, ys: np.ndarray, ps: np.ndarray) -> int:
    """Four events share three words: of four bytes if they hold the rows too, else of two."""
    if at + (len(xs) + 3) // 4 * 3 * width > len(data):
        raise IndexError
    third = 2 * width  # Of an event's bits.
    for first in range(0, len(xs), 4):
        a, b, c = _number(data, at, width), _number(data, at + width, width), _number(data, at + 2 * width, width)
        middle = a % (1 << third) | b >> 2 * third << third, b % (1 << 2 * third) | c >> 3 * third << 2 * third
        four, at = (a >> third, *middle, c % (1 << 3 * third)), at + 3 * width
        for member in range(4):
            if first + member < len(xs):
                index, value = np.uint64(first + member), four[member]
                xs[index], ps[index] = value >> 1 & 0x7FF, value & 1
                if width == 4:
                    ys[index] = value >> 12 & 0x7FF
    return at


@njit(nogil=True, cache=True)
def _masked_columns(data: np.ndarray, at: int, xs: np.ndarray) -> int:
    done = 0
    while done < len(xs):
        if at + 2 > len(data):
            raise IndexError
        word, at = _number(data, at, 2), at + 2
        for step in range(6):
            if done < len(xs):
                xs[np.uint64(done)] = (word >> 5) + step
                done += (word | 32) >> 5 - step & 1
    return at


@njit(nogil=True, cache=True)
def decode_chunk(data: np.ndarray, out: Columns) -> int:
    """Decodes the bytes into the start of `out`, and returns the number of events."""
    if len(data) < 4:
        raise IndexError
    count, mode = divmod(_number(data, 0, 4), 4)
    xs, ys, ps = out[1][:count], out[2][:count], out[3][:count]
    at = _times(data, 4, out[0][:count])
    if mode & 2:
        at = _packed(data, at, 4, xs, ys, ps)
    elif mode:
        at = _packed(data, _runs(data, at, 2, 5, ys), 2, xs, ys, ps)
    else:
        at = _runs(data, _masked_columns(data, _runs(data, at, 2, 5, ys), xs), 1, 7, ps)
    if at != len(data) or count > len(xs):
        raise IndexError("its sections do not fill it")
    return count
