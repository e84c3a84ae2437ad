"""Decodes ECF, the compression of Metavision's HDF5 files, a chunk at a time."""

import numpy as np
from numba import njit

from drivers.formats.events import Columns

FILTER_ID = 0x8ECF
DAMAGED = -1


@njit(cache=True, inline="always")
def _u16(data: np.ndarray, at: int) -> int:
    return int(np.int64(data[np.uint64(at)]) | np.int64(data[np.uint64(at + 1)]) << 8)


@njit(cache=True, inline="always")
def _u32(data: np.ndarray, at: int) -> int:
    return _u16(data, at) | _u16(data, at + 2) << 16


# Each of these fills its columns from the bytes at `at`, and returns where the next section starts, or DAMAGED.


@njit(nogil=True, cache=True)
def _times(data: np.ndarray, at: int, ts: np.ndarray) -> int:
    now, at = _u32(data, at) | _u32(data, at + 4) << 32, at + 8
    done = shift = 0
    while done < len(ts):
        if at + 3 > len(data):  # Coordinates follow, so there is always room for a long run's length.
            return DAMAGED
        step, run = int(np.int64(data[at] >> 4)), int(np.int64(data[at] & 15))
        at += 1
        if step == 15:
            now += run << min(shift, 60)
            shift += 4
            continue
        if run == 15:
            run, at = _u16(data, at), at + 2
        if done + run > len(ts):
            return DAMAGED
        now, shift = now + step, 0
        for index in range(done, done + run):
            ts[np.uint64(index)] = now
        done += run
    return at


@njit(nogil=True, cache=True)
def _runs(data: np.ndarray, at: int, width: int, length_bits: int, values: np.ndarray) -> int:
    """Words of `width` bytes hold a value above a length. The largest length means that the true one follows."""
    done, longest = 0, (1 << length_bits) - 1
    while done < len(values):
        if at + width > len(data):
            return DAMAGED
        word = _u16(data, at) if width == 2 else int(np.int64(data[at]))
        run, at = word & longest, at + width
        if run == longest:
            if at + 2 > len(data):
                return DAMAGED
            run, at = _u16(data, at), at + 2
        if done + run > len(values):
            return DAMAGED
        for index in range(done, done + run):
            values[np.uint64(index)] = word >> length_bits
        done += run
    return at


@njit(nogil=True, cache=True)
def _packed(data: np.ndarray, at: int, with_rows: bool, xs: np.ndarray, ys: np.ndarray, ps: np.ndarray) -> int:
    """Four events share three words: of 32 bits if they hold the rows too, else of 16."""
    width = 4 if with_rows else 2
    if at + (len(xs) + 3) // 4 * 3 * width > len(data):
        return DAMAGED
    for first in range(0, len(xs), 4):
        if with_rows:
            a, b, c = _u32(data, at), _u32(data, at + 4), _u32(data, at + 8)
            four = a >> 8, a & 0xFF | b >> 16 << 8, b & 0xFFFF | c >> 24 << 16, c & 0xFFFFFF
        else:
            a, b, c = _u16(data, at), _u16(data, at + 2), _u16(data, at + 4)
            four = a >> 4, a & 0xF | b >> 8 << 4, b & 0xFF | c >> 12 << 8, c & 0xFFF
        at += 3 * width
        for member in range(4):
            if first + member < len(xs):
                index, value = np.uint64(first + member), four[member]
                xs[index], ps[index] = value >> 1 & 0x7FF, value & 1
                if with_rows:
                    ys[index] = value >> 12 & 0x7FF
    return at


@njit(nogil=True, cache=True)
def _masked_columns(data: np.ndarray, at: int, xs: np.ndarray) -> int:
    done = 0
    while done < len(xs):
        if at + 2 > len(data):
            return DAMAGED
        word, at = _u16(data, at), at + 2
        mask = word & 31 | 32
        for step in range(6):
            if done < len(xs):
                xs[np.uint64(done)] = (word >> 5) + step
                done += mask >> 5 - step & 1
    return at


@njit(nogil=True, cache=True)
def decode_chunk(data: np.ndarray, out: Columns) -> int:
    """Decodes the bytes into the start of `out`. Returns the number of events, or DAMAGED."""
    if len(data) < 12:
        return DAMAGED
    head = _u32(data, 0)
    count = head >> 2
    if count > len(out[0]):
        return DAMAGED
    xs, ys, ps = out[1][:count], out[2][:count], out[3][:count]
    at = _times(data, 4, out[0][:count])
    if at != DAMAGED and not head & 2:
        at = _runs(data, at, 2, 5, ys)
    if at != DAMAGED and head & 3:
        at = _packed(data, at, bool(head & 2), xs, ys, ps)
    elif at != DAMAGED:
        at = _masked_columns(data, at, xs)
        if at != DAMAGED:
            at = _runs(data, at, 1, 7, ps)
    return count if at == len(data) else DAMAGED
