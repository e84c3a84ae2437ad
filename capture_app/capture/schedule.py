"""The iris's schedule, and what a lens can do of it."""

from dataclasses import dataclass

from drivers.errors import UserError
from drivers.lenses.base import LensInfo

LONGEST_PERIOD = 600.0
LONGEST_DWELL = 2.0  # Less than the darkness that segmentation waits through.
SHORTEST_HOLD = 0.1  # Slow pixels must settle, and an opening must be seen to end, before the next closing.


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
        return abs(lens.travel.position(self.aperture) - lens.travel.closed) / self.pulses_per_second(lens)

    def check(self, lens: LensInfo) -> None:
        """Refuses a value that this lens cannot follow, naming the range that it can."""
        _check("A_E", self.aperture, max(1 / abs(lens.travel.open - lens.travel.first_light), 0.01), 1)
        _check("v_A", self.speed, lens.min_speed / lens.max_speed, 1)
        _check("The dark dwell", self.dwell, 0, LONGEST_DWELL, " s")
        shortest = 2 * self.ramp(lens) + self.dwell + SHORTEST_HOLD
        _check("With this A_E and v_A, τ", self.period, shortest, LONGEST_PERIOD, " s")


def _check(name: str, value: float, low: float, high: float, unit: str = "") -> None:
    low = -(-low * 1000 // 1) / 1000  # Rounded up, so that the printed limit is itself allowed.
    if not low <= value <= high:
        raise UserError(f"{name} must be from {abs(low):g} to {high:g}{unit}, not {value:g}.")
