"""Who sets the schedule: the operator, the focus mode, or a pilot."""

from collections import deque
from dataclasses import replace

from capture_app.capture.commands import Send
from capture_app.capture.engine import Engine
from capture_app.capture.schedule import Schedule
from capture_app.capture.status import Status
from capture_app.preview.worker import Preview
from capture_app.settings import Settings
from capture_app.tuning.adaptive import Adaptive
from capture_app.tuning.pilot import Pilot

_FOCUS_HOLD = 0.25


class Steering:
    """`settings.schedule` is what the next take will have, whatever the iris is doing meanwhile."""

    def __init__(self, settings: Settings, send: Send) -> None:
        self.focusing = False
        self.history: deque[Schedule] = deque(maxlen=100)
        self._settings, self._send = settings, send
        self._status: Status | None = None
        self._preview: Preview | None = None

    @property
    def pilot(self) -> Pilot | None:
        """The one at work."""
        pilot = self._preview.pilot if self._preview else None
        return pilot if pilot and not pilot.done else None

    @property
    def occupied(self) -> bool:
        """Whether the rig is being measured, and cannot record."""
        return self.pilot is not None and not isinstance(self.pilot, Adaptive)

    @property
    def can_fly(self) -> bool:
        return bool(self._status and not self._status.fault and self._preview and not self._preview.failed)

    def change(self, schedule: Schedule) -> None:
        schedule = schedule.fitted(self._status.lens) if self._status else schedule
        if schedule != (old := self._settings.schedule):
            self.history.append(old)
            self._settings.schedule = schedule
        self._apply()
        if replace(schedule, period=old.period) != old and self._status and self._status.cycling:
            self._send(Engine.open_soon)  # The operator wants to see what it did.

    def adjust(self, **changes: float) -> None:
        self.change(replace(self._settings.schedule, **changes))

    def undo(self) -> None:
        if self.history and not self.occupied:
            self._settings.schedule = self.history.pop()
            self._apply()

    def set_focusing(self, focusing: bool) -> None:
        if focusing != self.focusing:
            self.focusing = focusing
            self._apply()
            if focusing:
                self._send(Engine.set_cycling, True)
                self._send(Engine.open_soon)

    def fly(self, pilot: Pilot) -> None:
        if self._preview:
            self._preview.pilot = pilot

    def reset(self) -> None:
        self._status, self.focusing = None, False

    def poll(self, status: Status | None, preview: Preview | None) -> None:
        before, self._status, self._preview = self._status, status, preview
        adapting = isinstance(self.pilot, Adaptive)
        if status and (not before or (adapting and status.wanted != before.wanted)) and not self.focusing:
            self._settings.schedule = status.wanted  # It was fitted to this lens, or to the light.
        if preview and self.can_fly and not self.occupied:
            wanted = self._settings.adaptive and not self.focusing
            if wanted != adapting:
                preview.pilot = Adaptive(self._send, self._settings.limits) if wanted else None
            if isinstance(preview.pilot, Adaptive):
                preview.pilot.limits = self._settings.limits

    def _apply(self) -> None:
        schedule = self._settings.schedule
        self._send(
            Engine.set_schedule,
            schedule.brisk(self._status.lens, _FOCUS_HOLD) if self.focusing and self._status else schedule,
        )
