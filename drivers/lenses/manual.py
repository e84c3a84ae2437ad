"""An iris that the operator turns by hand, on cue."""

from drivers.clock import Clock
from drivers.lenses.base import IrisTravel, Lens, LensInfo

_RANGE = 1000
_REACTION = 1.0


class ManualIris(Lens):
    """A move is only the time that a hand is allowed for it. The phases come from the events, as always."""

    def __init__(self, clock: Clock) -> None:
        travel = IrisTravel(closed=0, first_light=0, open=_RANGE, overhead=_REACTION)
        self.info = LensInfo("manual", "Manual iris", "manual", travel, (0, _RANGE), _RANGE // 10, _RANGE)
        self._clock = clock
        self._speed = _RANGE
        self._position: int | None = None
        self._done = 0.0

    def moving(self) -> bool:
        return self._clock.now() < self._done

    def close(self) -> None:
        self._done = 0.0

    def _move(self, position: int) -> None:
        if self._position not in (None, position):
            self._done = self._clock.now() + _REACTION + abs(position - (self._position or 0)) / self._speed
        self._position = position
