"""What the application needs of a lens."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from drivers.clock import Clock
from drivers.errors import DeviceError, UserError

_POLL = 0.002


@dataclass(frozen=True)
class IrisTravel:
    """Positions in the motor's own units, which may count either way."""

    closed: int
    first_light: int
    open: int
    calibrated: bool = False
    overhead: float = 0.0  # Seconds that a move takes beyond its distance over its speed.

    def position(self, aperture: float) -> int:
        """`aperture` is the fraction of the way from first light to fully open."""
        return round(self.first_light + aperture * (self.open - self.first_light))

    def aperture(self, position: float) -> float:
        return max((position - self.first_light) / (self.open - self.first_light), 0.0)


@dataclass(frozen=True)
class Axis:
    lowest: int
    highest: int
    position: int | None = None  # None until the motor has been initialised.


@dataclass(frozen=True)
class LensInfo:
    backend: str
    model: str
    serial: str
    travel: IrisTravel
    iris_range: tuple[int, int]
    min_speed: int  # Position units a second.
    max_speed: int
    axes: dict[str, Axis] = field(default_factory=dict)  # Zoom and focus, where they have motors.
    backlash: bool | None = None

    @property
    def simulated(self) -> bool:
        return self.backend == "sim"

    @property
    def manual(self) -> bool:
        return self.backend == "manual"

    @property
    def zoom(self) -> int | None:
        return self.axes["zoom"].position if "zoom" in self.axes else None


@dataclass(frozen=True)
class LensHealth:
    celsius: int
    celsius_range: tuple[int, int]  # The lens's own registers, which may be ratings or recorded extremes.
    count: int  # What the lens counts, and what happens at its maximum, is not known.
    max_count: int


class Lens(ABC):
    """For one thread at a time. Any call may raise DeviceError. Commands are only for while nothing moves."""

    info: LensInfo
    on_move: Callable[[int, int], None] | None = None  # Hears each move's position and speed.
    on_slow_reply: Callable[[dict[str, object]], None] | None = None  # Hears the details of a late or repeated one.
    _speed: int

    def set_speed(self, speed: int) -> None:
        if not self.info.min_speed <= speed <= self.info.max_speed:
            raise ValueError(f"speed {speed} is outside {self.info.min_speed} to {self.info.max_speed}")
        self._speed = speed

    def move(self, position: int) -> None:
        """Starts the iris towards `position`, and returns at once."""
        if not self.info.iris_range[0] <= position <= self.info.iris_range[1]:
            raise ValueError(f"position {position} is outside {self.info.iris_range}")
        self._move(position)
        if self.on_move:
            self.on_move(position, self._speed)

    def wait(self, clock: Clock) -> None:
        while self.moving():
            clock.sleep(_POLL)

    def park(self, position: int, clock: Clock) -> None:
        """Takes the iris to `position` at top speed and waits, whatever it was doing."""
        with suppress(DeviceError):
            self.wait(clock)
        self.set_speed(self.info.max_speed)
        self.move(position)
        self.wait(clock)

    @abstractmethod
    def moving(self) -> bool:
        """Asks whether the latest move is still under way. Raises DeviceError, once, if it has stalled."""

    @abstractmethod
    def close(self) -> None:
        """May be called more than once, and after the lens has gone."""

    def move_axis(self, name: str, position: int) -> None:
        """Starts zoom or focus towards `position`."""
        raise UserError(f"This lens has no {name} motor.")

    def set_backlash(self, on: bool) -> None:
        raise UserError("This lens has no backlash correction.")

    def health(self) -> LensHealth | None:
        return None

    @abstractmethod
    def _move(self, position: int) -> None: ...


def move_timeout(duration: float) -> float:
    """How long to wait for a move that should take `duration`."""
    return 1.5 * duration + 2.0
