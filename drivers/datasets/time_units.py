"""Tells the unit of a file's times, which few formats state."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from drivers.errors import FormatError

UNITS_US = {"s": 1e6, "ms": 1e3, "us": 1.0, "ns": 1e-3}
UNIT_NAMES = {"s": "seconds", "ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"}

_SPELLINGS = {
    "s": "s|secs?|seconds?",
    "ms": "ms|msecs?|millis.*",
    "us": "[uµμ]s|usecs?|micros.*",
    "ns": "nsecs?|nanos.*|ns",
}
_CALENDAR_S = 1.2e9, 2.5e9  # Unix times from 2008 to 2049.
_FRAME_INTERVALS_S, _USUAL_FRAME_INTERVAL_S = (5e-4, 20), 2
_MIN_S, _SHORT_S, _MAX_S = 0.01, 60, 6 * 3600
_MIN_RATE, _BUSY_RATE = 1e3, 1e5  # Events a second. A sensor's noise alone is above the first.
_BEYOND_US = 1 << 62


class UnknownTimeUnit(FormatError):
    """The user must say."""


class TimeSample(NamedTuple):
    """In the file's own unit."""

    first: np.ndarray  # The times of the first events.
    span: float  # Of all the events, or an estimate.
    events: float
    frames: Sequence[float] | np.ndarray = ()


def named_unit(text: str) -> str | None:
    """Reads `us`, `Seconds`, or the end of a title such as `t_ns` or `time (s)`."""
    last = "".join(re.findall(r"[^\W\d_]+", text.lower())[-1:])
    return next((unit for unit, spellings in _SPELLINGS.items() if re.fullmatch(spellings, last)), None)


def to_us(times: np.ndarray, unit: str) -> np.ndarray:
    """Returns int64. What is no time at all becomes one that no recording reaches."""
    scale = UNITS_US[unit]
    if times.dtype.kind in "iu":  # Calendar times in nanoseconds have more digits than a float.
        whole = np.require(times, np.int64, ["C", "W"])
        return whole if scale == 1 else whole * int(scale) if scale > 1 else (whole + 500) // 1000
    with np.errstate(all="ignore"):
        scaled = np.multiply(times, scale, dtype=np.float64) if scale >= 1 else np.divide(times, 1e3, dtype=np.float64)
        if not -_BEYOND_US < scaled.min(initial=0) <= scaled.max(initial=0) < _BEYOND_US:
            scaled[~(np.abs(scaled) < _BEYOND_US)] = _BEYOND_US
        return np.rint(scaled, out=scaled).astype(np.int64)


def choose_unit(path: Path, stated: str | None, sample: TimeSample) -> str:
    """`stated` is the user's word, or else the file's."""
    unit = stated or _evident_unit(sample)
    seconds = {name: sample.span * scale / 1e6 for name, scale in UNITS_US.items()}
    if unit is None:
        lengths = ", ".join(f"{length:.3g} s with {name}" for name, length in seconds.items() if 1e-4 < length < 1e6)
        raise UnknownTimeUnit(
            f"{path} does not tell the unit of its times. Give --time-unit s, ms, us or ns."
            + f" It would last about {lengths}." * bool(lengths)
        )
    if seconds[unit] > _MAX_S and sample.events < seconds[unit]:
        raise UnknownTimeUnit(
            f"In {UNIT_NAMES[unit]}, {path} would last {seconds[unit] / 3600:,.0f} hours, with less than an event a "
            "second. Give the right --time-unit: s, ms, us or ns."
        )
    return unit


def _evident_unit(sample: TimeSample) -> str | None:
    """Fractions are seconds and whole numbers microseconds, unless the recording would be unlike any real one."""
    times = sample.first[np.isfinite(sample.first)]
    frames = np.asarray(sample.frames, np.float64)
    fractional = bool((times % 1).any() or (frames % 1).any())
    start = float(times[0] if len(times) else frames[0] if len(frames) else 0)
    for unit in ("us", "ns"):
        if _CALENDAR_S[0] < start * UNITS_US[unit] / 1e6 < _CALENDAR_S[1]:
            return unit
    usual = "s" if fractional else "us"
    interval = float(np.median(np.diff(frames))) if len(frames) > 1 else None
    # A sensor counts microseconds, so in nanoseconds its times are whole thousands apart.
    steps = np.diff(times)
    thousands = not fractional and np.count_nonzero(steps) >= 20 and not (steps % 1000).any()

    def seconds(length: float, unit: str) -> float:
        return length * UNITS_US[unit] / 1e6

    def fits(unit: str) -> bool:
        if interval is not None:
            return _FRAME_INTERVALS_S[0] <= seconds(interval, unit) <= _FRAME_INTERVALS_S[1]
        length = seconds(sample.span, unit)
        return _MIN_S <= length <= _MAX_S and (length <= _SHORT_S or sample.events >= _MIN_RATE * length)

    fitting = [unit for unit in UNITS_US if fits(unit)]
    length = seconds(sample.span, usual)
    busy = sample.events >= _BUSY_RATE * length
    if interval is not None:
        if usual in fitting and (seconds(interval, usual) <= _USUAL_FRAME_INTERVAL_S or fractional):
            return usual
        if usual in fitting and not thousands and (busy or length <= _SHORT_S):
            return usual
        if fractional and sample.events >= _MIN_RATE * length:  # The frames may just be far apart.
            return None
        return fitting[0] if len(fitting) == 1 else None
    if thousands and "ns" in fitting:
        return None if usual in fitting else "ns"
    return usual if length <= _SHORT_S or busy or (fractional and usual in fitting) else None
