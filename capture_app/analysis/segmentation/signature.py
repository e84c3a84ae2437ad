"""Tells the iris from a change of the room's light, which also darkens and brightens every pixel at once.

The iris takes the sensor into the dark. There the fall is deep, or else the pixels are slow: they are still falling
when the light returns, and the bright ones answer it first. The iris also repeats itself.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from capture_app.analysis.segmentation.burst import DENSE, FILTERED, Burst
from capture_app.analysis.segmentation.closing import Closing

USUAL_DARK_US = 300_000  # From a closing's start to its opening's, at most.

_DEEP = 5.5  # Net events per pixel. Light that halves makes 2 to 4, and the iris in a lit room 7 to 20.
_SHALLOWER = 0.75  # Of the iris's own depth.
_SLOWEST_LAMP = 0.06  # Seconds that one takes to come on.


class Signature(NamedTuple):
    """Of an opening, with its closing."""

    depth: float
    rise_time: float  # Until half of its events had come.
    fall_depth: float
    dark_us: int  # From the closing's start to the opening's; 0 if no closing was seen.
    t_us: int
    commanded: bool

    @classmethod
    def of(cls, rise: Burst, open_t_us: int, closing: Closing | None, commanded: bool = False) -> "Signature":
        fall = (closing.depth, open_t_us - closing.since_us) if closing else (0.0, 0)
        return cls(rise.depth, rise.time_to(0.5), *fall, open_t_us, commanded)

    @property
    def fall_rate(self) -> float:
        return self.fall_depth / (self.dark_us / 1e6) if self.dark_us else 0.0

    def timed_like(self, other: "Signature") -> bool:
        dark_alike = not (self.dark_us and other.dark_us) or _near(self.dark_us, other.dark_us, 1.35, 20_000)
        return dark_alike and _near(self.rise_time, other.rise_time, 1.7, 0.004)

    def same_motor_as(self, other: "Signature") -> bool:
        return _near(self.dark_us, other.dark_us, 1.15, 20_000) and _near(self.rise_time, other.rise_time, 1.3, 0.008)

    def copies(self, other: "Signature") -> bool:
        return self.same_motor_as(other) and _near(self.depth, other.depth, 1.25, 0.1)

    def as_deep_as(self, closing: Closing) -> bool:
        return not closing.switched and closing.depth > max(_SHALLOWER * self.fall_depth, DENSE)


def _near(one: float, other: float, factor: float, margin: float) -> bool:
    return max(one, other) <= factor * min(one, other) + margin


def beyond_doubt(rise: Burst, closing: Closing | None) -> bool:
    """Deep, and into the dark."""
    return bool(closing and closing.still_falling and rise.depth > _DEEP)


def stands_out(one: Signature, lagging: bool, earlier: Sequence[Signature], later: Sequence[Signature]) -> bool:
    """Whether the openings around it show that it is not one of them: it has neither their look nor their period."""
    others = [*earlier, *later]
    if not later or any(map(one.copies, others)):
        return False
    if len(others) == 1:
        return not lagging and one.depth < later[0].depth / 2
    gaps = [second.t_us - first.t_us for first, second in pairwise([*earlier, one, *later])]
    own = gaps.pop(max(len(earlier) - 1, 0))  # From the opening before it, or else to the next.
    in_step = any(_near(own, gap, 1.03, 50_000) for gap in gaps)
    return not in_step and any(first.same_motor_as(second) for first, second in pairwise(others))


def made_by_iris(rise: Burst, open_t_us: int, closing: Closing | None, earlier: Sequence[Signature]) -> bool:
    """From the events alone. `earlier` are the latest openings."""
    timed_alike = list(filter(Signature.of(rise, open_t_us, closing).timed_like, earlier))
    repeated = any(_near(rise.depth, one.depth, 1.45, 0.1) for one in timed_alike)
    filtered = rise.share > 0.6 and rise.depth < FILTERED
    if not closing:  # The stream began in the dark, or lost the closing.
        if earlier:
            return repeated and (filtered or rise.time_to(0.9) > _SLOWEST_LAMP)
        if rise.depth > _DEEP:
            return rise.time_to(0.9) > _SLOWEST_LAMP
        return rise.lagging and (filtered or rise.time_to(0.5) > _SLOWEST_LAMP / 3)
    if closing.switched:
        return False
    if repeated:
        return True
    if not earlier:
        brief = open_t_us - closing.since_us < USUAL_DARK_US
        if filtered and (brief or rise.lagging or rise.time_to(0.9) < _SLOWEST_LAMP):
            return True
        return closing.still_falling or rise.depth > (DENSE if brief else _DEEP)
    usual = earlier[-1].depth
    if closing.still_falling:  # The room may have got darker, or the schedule may have changed.
        return (rise.lagging and bool(timed_alike)) or rise.depth > usual / (3 if timed_alike or rise.lagging else 2)
    if filtered and usual < FILTERED:
        return rise.lagging and rise.share > _SHALLOWER * usual
    return rise.depth > max(_DEEP, _SHALLOWER * usual if timed_alike else usual)
