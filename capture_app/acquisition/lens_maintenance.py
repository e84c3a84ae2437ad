"""Everything that the lens does besides cycling. It happens on the lens's thread, while the iris has time."""

from collections.abc import Callable

from capture_app.acquisition.iris_scheduler import JournalCallback
from drivers.clock import Clock
from drivers.errors import UserError
from drivers.lenses.base import Lens, LensHealth

_HEALTH_EVERY = 5.0
_HEALTH_TIME = 0.2
_SLOW_REPLY = "The lens was slow to answer: check its USB cable."


class LensMaintenance:
    def __init__(self, lens: Lens, clock: Clock, hottest: float, note: JournalCallback) -> None:
        self.health: LensHealth | None = None
        self._lens, self._clock, self._hottest, self._note = lens, clock, hottest, note
        self._pending: dict[str, Callable[[], None]] = {}  # A newer request replaces one of its kind.
        self._health_due, self._health_time = 0.0, _HEALTH_TIME
        lens.on_slow_reply = lambda details: note("warning", clock.now(), {"message": _SLOW_REPLY, **details})

    @property
    def warning(self) -> str | None:
        if self.health and self.health.celsius > self._hottest:
            return f"The lens is at {self.health.celsius} °C, above {self._hottest:g} °C. Rest the iris or lengthen τ."
        return None

    def move_axis(self, name: str, position: int) -> None:
        axis = self._lens.info.axes.get(name)
        if not axis or not axis.lowest <= position <= axis.highest:
            raise UserError(f"The lens cannot move its {name} to {position}.")
        self._pending[name] = lambda: self._lens.move_axis(name, position)

    def set_backlash(self, on: bool) -> None:
        if self._lens.info.backlash is None:
            raise UserError("This lens has no backlash correction.")
        self._pending["backlash"] = lambda: self._lens.set_backlash(on)

    def run_pending(self) -> None:
        """The iris waits for these."""
        while self._pending:
            self._pending.pop(next(iter(self._pending)))()
            self._lens.wait(self._clock)

    def check_health(self, spare_time: float) -> None:
        started = self._clock.now()
        if started < self._health_due or spare_time < self._health_time:
            return
        self.health, self._health_due = self._lens.health(), started + _HEALTH_EVERY
        self._health_time = max(2 * (self._clock.now() - started), _HEALTH_TIME)
        if self.warning:
            self._note("warning", started, {"message": f"The lens was above {self._hottest:g} °C."})
