"""Moves the iris on its schedule."""

from collections.abc import Callable
from enum import Enum
from typing import Any

from capture_app.schema.schedule import MIN_HOLD, Schedule
from drivers.clock import Clock
from drivers.lenses.base import Lens

JournalCallback = Callable[[str, float, dict[str, Any]], None]  # Takes what happened, its host time and the details.

_POLL = 0.002
_SETTLE = 0.3
_MAX_SLEEP = 0.02
_PROMPT = 0.05  # A command that takes longer may have reached the lens at any time in between.


class IrisState(Enum):
    OPEN = "open"
    CLOSING = "closing"
    DARK = "dark"
    OPENING = "opening"


class IrisScheduler:
    """Never blocks on the motor: call `tick` again after the time that it returns.

    A cycle runs from one opening to the next. Each opening's deadline is the last one's plus τ, so lateness does not
    add up.
    """

    def __init__(self, lens: Lens, clock: Clock, schedule: Schedule, note: JournalCallback) -> None:
        schedule.check(lens.info)
        self.schedule = self.wanted = schedule
        self.cycling = True
        self.state = IrisState.OPENING
        self.openings = 0
        self.still_since = clock.now()
        self._lens, self._clock, self._note = lens, clock, note
        self._deadline: float | None = None
        self._not_before = 0.0
        self._opening_asked = False
        self._overhead = 0.02  # How much longer than δt a closing takes, from command to read-back.
        self._moved_at = clock.now()
        lens.set_speed(lens.info.max_speed)
        lens.move(lens.info.travel.position(schedule.aperture))

    def change(self, schedule: Schedule) -> None:
        """Takes effect at the next opening."""
        schedule.check(self._lens.info)
        self.wanted = schedule

    def rest_until(self, host_s: float) -> None:
        """Keeps the iris open at least this long."""
        self._not_before = host_s

    def restart(self, host_s: float) -> None:
        """Begins the next closing at this time, and counts the deadlines from there. Only while open."""
        self._deadline, self._not_before = None, host_s

    def open_soon(self) -> None:
        """Has the next cycle begin as soon as it can, even if the iris is resting. For any thread."""
        self._opening_asked = True

    @property
    def spare_time(self) -> float:
        """Seconds for which the lens will have nothing to do."""
        if self.state is not IrisState.OPEN:
            return 0.0
        return self._closing_due() - self._clock.now() if self.cycling else float("inf")

    def tick(self) -> float:
        now = self._clock.now()
        if self.state in (IrisState.CLOSING, IrisState.OPENING):
            if self._lens.moving():
                return _POLL
            self._arrive()
            return 0.0
        if self.state is IrisState.OPEN and self._opening_asked:
            self.restart(self.still_since + _SETTLE)
        elif self.state is IrisState.OPEN and not self.cycling:
            self._deadline = None
            return _MAX_SLEEP
        due = self._closing_due() if self.state is IrisState.OPEN else self._opening_due()
        if now < due:
            return min(due - now, _MAX_SLEEP)
        if self.state is IrisState.OPEN:
            self._close(now)
        else:
            self._open()
        return _POLL

    def park(self) -> None:
        """Leaves the iris open and still, whatever it was doing."""
        self._lens.park(self._lens.info.travel.position(self.schedule.aperture), self._clock)

    @property
    def _lead(self) -> float:
        """From a closing's command to the next opening's."""
        return self.schedule.ramp(self._lens.info) + self._overhead + self.schedule.dwell

    def _closing_due(self) -> float:
        earliest = max(self._not_before, self.still_since + MIN_HOLD / 2)
        return earliest if self._deadline is None else max(earliest, self._deadline - self._lead)

    def _opening_due(self) -> float:
        return max(self._deadline or 0.0, self.still_since + self.schedule.dwell)

    def _close(self, now: float) -> None:
        if self._deadline is None or now > self._deadline:  # The first cycle, or a whole closing's time was slept away.
            self._deadline = now + self._lead
        self._move(IrisState.CLOSING, self._lens.info.travel.closed, {})

    def _open(self) -> None:
        assert self._deadline is not None
        if self.wanted != self.schedule:
            self.schedule = self.wanted
            self._note("schedule", self._clock.now(), vars(self.schedule))
        self._lens.set_speed(self.schedule.pulses_per_second(self._lens.info))
        late = {"late_s": round(self._clock.now() - self._deadline, 6)}
        self._move(IrisState.OPENING, self._lens.info.travel.position(self.schedule.aperture), late)
        self._deadline += self.schedule.period
        self.openings += 1
        self._opening_asked = False

    def _move(self, state: IrisState, position: int, details: dict[str, float]) -> None:
        self._moved_at = self._clock.now()
        self._lens.move(position)
        self.state = state
        if (delay := self._clock.now() - self._moved_at) > _PROMPT:
            details = {**details, "delay_s": round(delay, 6)}
        ramp = round(self.schedule.ramp(self._lens.info), 6)
        self._note(state.value, self._moved_at, {"position": position, "ramp_s": ramp, **details})

    def _arrive(self) -> None:
        self.still_since = self._clock.now()
        if self.state is IrisState.CLOSING:
            overhead = self.still_since - self._moved_at - self.schedule.ramp(self._lens.info) + _POLL
            self._overhead += 0.3 * (min(max(overhead, 0.0), 0.5) - self._overhead)
        self.state = IrisState.DARK if self.state is IrisState.CLOSING else IrisState.OPEN
        if (
            self.state is IrisState.OPEN and not self.openings
        ):  # It has only just come to its starting place, at top speed.
            self._lens.set_speed(self.schedule.pulses_per_second(self._lens.info))
        self._note(self.state.value, self.still_since, {})
