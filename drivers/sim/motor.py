"""The simulated lens's motors."""

from collections import deque
from typing import NamedTuple

from drivers.lenses.base import IrisTravel

TRAVEL = IrisTravel(closed=656, first_light=640, open=0, calibrated=True)
AXIS_TRAVEL = IrisTravel(4000, 4000, 0)  # Of zoom and focus.
IN_FOCUS = 3000
MIN_SPEED, MAX_SPEED = 40, 1350  # At full speed, a quarter opening takes the paper's 0.13 s.


class _Ramp(NamedTuple):
    start: float
    origin: float
    target: float
    speed: float

    def position(self, t: float) -> float:
        reach = max(t - self.start, 0.0) * self.speed
        return min(max(self.target, self.origin - reach), self.origin + reach)


class Motor:
    """Remembers its recent moves, because the camera renders the past."""

    def __init__(
        self, travel: IrisTravel = TRAVEL, delay: float = 0.003, overtravel: int = 0, start: int | None = None
    ) -> None:
        """It can go `overtravel` beyond fully open."""
        self.travel = travel
        beyond = travel.open + (overtravel if travel.open > travel.closed else -overtravel)
        self.ends = sorted((travel.closed, beyond))
        self.speed = MAX_SPEED
        self.jammed = False
        self.delay = delay
        rest = travel.position(0.25) if start is None else start
        self._moves = deque([_Ramp(0.0, rest, rest, self.speed)], maxlen=64)

    def command(self, target: int, now: float) -> None:
        if not self.jammed:
            self._moves.append(_Ramp(now + self.delay, self.position(now), target, self.speed))

    def position(self, t: float) -> float:
        return self._move_at(t).position(t)

    def busy(self, t: float) -> bool:
        move = self._move_at(t)
        return move.position(t) != move.target

    def aperture(self, t: float) -> float:
        """The fraction of the full diameter that is open."""
        return min(self.travel.aperture(self.position(t)), 1.0)

    def working_aperture(self, t: float) -> float:
        """The wider end of the current move."""
        move = self._move_at(t)
        return max(self.travel.aperture(move.origin), self.travel.aperture(move.target))

    def _move_at(self, t: float) -> _Ramp:
        moves = tuple(self._moves)  # The lens's thread may add one meanwhile.
        return next((move for move in reversed(moves) if move.start <= t), moves[0])
