"""The fixed times that the filter steps at, so that no picture depends on which others were asked for.

They are the times of frames at 30 a second. At 15, fast things lose 1 dB, and at 60, errors pile up sooner.
"""

_HZ = 30
INTERVAL_US = 1_000_000 // _HZ


def latest(t_us: int, later: int = 0) -> int:
    """The last at or before `t_us`, or the one that is so many `later`."""
    index = ((2 * t_us + 1) * _HZ - 1) // 2_000_000 + later
    return (2_000_000 * index + _HZ) // (2 * _HZ)


def after(t_us: int) -> int:
    return latest(t_us, later=1)
