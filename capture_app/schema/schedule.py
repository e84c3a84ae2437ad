"""The iris's schedule, and what a lens can do of it."""

import math
from dataclasses import dataclass, replace

from drivers.errors import UserError
from drivers.lenses.base import LensInfo

MAX_PERIOD = 600.0
MAX_DWELL = 2.0  # Less than the darkness that segmentation waits through.
MIN_HOLD = 0.1  # Slow pixels must settle, and an opening must be seen to end, before the next closing.

_CHECKED = ("aperture", "speed", "dwell", "period")  # The period's limits depend on the others.


@dataclass(frozen=True)
class Schedule:
    """The defaults are the paper's."""

    aperture: float = 0.25  # A_E, as a fraction of the travel from first light.
    speed: float = 1.0  # v_A, as a fraction of the lens's top speed.
    period: float = 5.26  # τ, in seconds from one opening to the next.
    dwell: float = 0.0  # Seconds in the dark.

    def pulses_per_second(self, lens: LensInfo) -> int:
        return max(round(self.speed * lens.max_speed), lens.min_speed, 1)

    def ramp(self, lens: LensInfo) -> float:
        """δt: the seconds that an opening takes, and a closing too."""
        distance = abs(lens.travel.position(self.aperture) - lens.travel.closed)
        return distance / self.pulses_per_second(lens) + lens.travel.overhead

    def fitted(self, lens: LensInfo) -> "Schedule":
        """Returns the nearest schedule that this lens can follow, for one that was made for another."""
        for name in _CHECKED:
            _, low, high, _ = self._limits(lens, name)
            self = replace(self, **{name: min(max(getattr(self, name), low), high)})
        return self

    def with_hold(self, lens: LensInfo, hold: float) -> "Schedule":
        """Returns the same opening, held for only `hold` seconds."""
        return replace(self, period=round(2 * self.ramp(lens) + self.dwell + hold, 2))

    def check(self, lens: LensInfo) -> None:
        """Refuses a value that this lens cannot follow, naming the range that it can."""
        for name in _CHECKED:
            title, low, high, unit = self._limits(lens, name)
            if not low <= getattr(self, name) <= high:
                raise UserError(f"{title} must be from {low:g} to {high:g}{unit}, not {getattr(self, name):g}.")

    def _limits(self, lens: LensInfo, name: str) -> tuple[str, float, float, str]:
        if name == "aperture":
            return "A_E", _round_up(max(1 / abs(lens.travel.open - lens.travel.first_light), 0.01)), 1, ""
        if name == "speed":
            return "v_A", _round_up(lens.min_speed / lens.max_speed), 1, ""
        if name == "dwell":
            return "The dark dwell", 0, MAX_DWELL, " s"
        shortest = 2 * self.ramp(lens) + self.dwell + MIN_HOLD
        return "With this A_E and v_A, τ", _round_up(shortest), MAX_PERIOD, " s"


def _round_up(limit: float) -> float:
    """So that the limit, as printed, is itself allowed."""
    return math.ceil(limit * 1000) / 1000
