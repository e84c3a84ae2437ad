"""Who sets the schedule: the operator, the focus mode, or a controller."""

from dataclasses import replace

from capture_app.acquisition.commands import Send
from capture_app.acquisition.engine import CaptureEngine
from capture_app.acquisition.status import CaptureStatus
from capture_app.core.preview.worker import Preview
from capture_app.core.undo import UndoHistory
from capture_app.schema.schedule import Schedule
from capture_app.schema.settings import Settings
from capture_app.tuning.adaptive import AdaptiveController
from capture_app.tuning.controller import ScheduleController
from drivers.errors import UserError

_FOCUS_HOLD = 0.25
_SYMBOLS = {"aperture": "A_E", "speed": "v_A", "period": "τ", "dwell": "the dark dwell"}


class ScheduleManager:
    """`settings.schedule` is what the next take will have, whatever the iris is doing meanwhile."""

    def __init__(self, settings: Settings, send: Send, history: UndoHistory) -> None:
        self.focusing = False
        self._settings, self._send, self._history = settings, send, history
        self._status: CaptureStatus | None = None
        self._preview: Preview | None = None

    @property
    def controller(self) -> ScheduleController | None:
        """The one at work."""
        controller = self._preview.controller if self._preview else None
        return controller if controller and not controller.done else None

    @property
    def occupied(self) -> bool:
        """Whether the rig is being measured, and cannot record."""
        return self.controller is not None and not isinstance(self.controller, AdaptiveController)

    @property
    def can_control(self) -> bool:
        return bool(self._status and not self._status.fault and self._preview and not self._preview.failed)

    def change(self, schedule: Schedule) -> None:
        """The operator's own change, which can be undone."""
        old = self._settings.schedule
        self.follow(schedule)
        if (new := self._settings.schedule) != old:
            name = " and ".join(
                f"{symbol} from {getattr(old, field):g} to {getattr(new, field):g}"
                for field, symbol in _SYMBOLS.items()
                if getattr(old, field) != getattr(new, field)
            )
            self._history.add(f"changing {name}", lambda: self._restore(old), lambda: self._restore(new))

    def follow(self, schedule: Schedule) -> None:
        """A change that came of something else, such as the shot list going on."""
        schedule = schedule.fitted(self._status.lens) if self._status else schedule
        old, self._settings.schedule = self._settings.schedule, schedule
        self._apply()
        if replace(schedule, period=old.period) != old and self._status and self._status.cycling:
            self._send(CaptureEngine.open_soon)  # The operator wants to see what it did.

    def adjust(self, **changes: float) -> None:
        self.change(replace(self._settings.schedule, **changes))

    def set_focusing(self, focusing: bool) -> None:
        if focusing != self.focusing:
            self.focusing = focusing
            self._apply()
            if focusing:
                self._send(CaptureEngine.set_cycling, True)
                self._send(CaptureEngine.open_soon)

    def run_controller(self, controller: ScheduleController) -> None:
        if self._preview:
            self._preview.controller = controller

    def reset(self) -> None:
        self._status, self.focusing = None, False

    def poll(self, status: CaptureStatus | None, preview: Preview | None) -> None:
        before, self._status, self._preview = self._status, status, preview
        adapting = isinstance(self.controller, AdaptiveController)
        if status and (not before or (adapting and status.wanted != before.wanted)) and not self.focusing:
            self._settings.schedule = status.wanted  # It was fitted to this lens, or to the light.
        if preview and self.can_control and not self.occupied:
            wanted = self._settings.adaptive and not self.focusing
            if wanted != adapting:
                preview.controller = AdaptiveController(self._send, self._settings.limits) if wanted else None
            if isinstance(preview.controller, AdaptiveController):
                preview.controller.limits = self._settings.limits

    def _restore(self, schedule: Schedule) -> None:
        if self.occupied:
            raise UserError("The rig is being measured.")
        self.follow(schedule)

    def _apply(self) -> None:
        schedule = self._settings.schedule
        self._send(
            CaptureEngine.set_schedule,
            schedule.with_hold(self._status.lens, _FOCUS_HOLD) if self.focusing and self._status else schedule,
        )
