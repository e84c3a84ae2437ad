"""What the application needs of a lens."""

from dataclasses import dataclass
from typing import Protocol


@dataclass(frozen=True)
class IrisTravel:
    """Positions in the motor's own units, which may count either way."""

    closed: int
    first_light: int
    open: int
    calibrated: bool = False

    def position(self, aperture: float) -> int:
        """`aperture` is the fraction of the way from first light to fully open."""
        return round(self.first_light + aperture * (self.open - self.first_light))

    def aperture(self, position: float) -> float:
        return max((position - self.first_light) / (self.open - self.first_light), 0.0)


@dataclass(frozen=True)
class LensInfo:
    model: str
    serial: str
    travel: IrisTravel
    min_speed: int  # Position units a second.
    max_speed: int
    zoom: int | None = None
    simulated: bool = False


class Lens(Protocol):
    """For one thread at a time. Any call may raise DeviceError."""

    @property
    def info(self) -> LensInfo: ...

    def set_speed(self, speed: int) -> None:
        """Only while the iris is still."""

    def move(self, position: int) -> None:
        """Starts a move and returns at once. Only while the iris is still."""

    def moving(self) -> bool:
        """Asks whether the latest move is still under way. Raises DeviceError, once, if it has stalled."""

    def close(self) -> None:
        """May be called more than once."""
