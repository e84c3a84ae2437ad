"""The controls for A_E, v_A and τ."""

from PySide6.QtCore import QSignalBlocker, Signal
from PySide6.QtWidgets import QFormLayout, QPushButton, QWidget

from capture_app.calibration.drift import Conditions, DriftCalibration
from capture_app.capture.schedule import Schedule
from capture_app.capture.status import Status
from capture_app.gui import theme
from capture_app.gui.fields import NumberField
from capture_app.gui.theme import Text
from drivers.errors import UserError
from drivers.lenses.base import LensInfo

_BEYOND_ANY_LENS = 9999  # The fields take any number, so that the refusal can name the range.


class SchedulePanel(QWidget):
    changed = Signal(Schedule)
    cycling_requested = Signal(bool)

    def __init__(self, schedule: Schedule) -> None:
        super().__init__()
        self.schedule = schedule  # The last one that the lens can follow.
        self.fields = {
            "aperture": NumberField(0, _BEYOND_ANY_LENS, 0.05, 3, tip="Fraction of the travel from first light"),
            "speed": NumberField(0, _BEYOND_ANY_LENS, 0.1, 3, tip="Fraction of the lens's top speed"),
            "period": NumberField(0, _BEYOND_ANY_LENS, 0.5, 2, " s", "From one opening to the next"),
            "dwell": NumberField(0, _BEYOND_ANY_LENS, 0.05, 2, " s", "In the dark, before each opening"),
        }
        self.refusal = Text(colour=theme.BAD, wrap=True)
        self.refusal.hide()
        self._timing = Text(colour=theme.FAINT, wrap=True)
        self._calibration = Text(wrap=True)
        self._cycling = True
        self._cycle = QPushButton()
        self._cycle.clicked.connect(lambda: self.cycling_requested.emit(not self._cycling))
        self._lens: LensInfo | None = None

        form = QFormLayout(self)
        for label, field in zip(
            ("Aperture A_E", "Speed v_A", "Period τ", "Dark dwell"), self.fields.values(), strict=True
        ):
            form.addRow(label, field)
            field.valueChanged.connect(self._edited)
        for widget in (self.refusal, self._timing, self._cycle, self._calibration):
            form.addRow(widget)
        self._show(schedule)

    def commit(self) -> None:
        """Applies a number that is typed but not yet entered."""
        for field in self.fields.values():
            field.interpretText()

    def refresh(self, status: Status | None, calibration: DriftCalibration | None, recording: bool) -> None:
        if status and self._lens is None and status.wanted != self.schedule:  # It had to be fitted to this lens.
            self.schedule = status.wanted
            self._show(self.schedule)
        self._lens = status.lens if status else None
        self.setEnabled(bool(status and not status.fault))
        self._cycling = not status or status.cycling
        self._cycle.setText("Rest the iris" if self._cycling else "Resume cycling")
        self._cycle.setEnabled(not recording)
        if not status:
            self._timing.clear()
            self._calibration.clear()
            return
        ramp = self.schedule.ramp(status.lens)
        timing = f"δt {ramp:.3f} s, held open {self.schedule.period - 2 * ramp - self.schedule.dwell:.2f} s"
        if not status.cycling:
            timing += "\nThe iris is resting, open."
        elif status.schedule != self.schedule:
            timing += "\nFrom the next opening."
        self._timing.show_text(timing)
        conditions = Conditions.of(status.camera, status.lens, self.schedule.aperture, self.schedule.speed)
        if calibration is None:
            self._calibration.show_text("No drift calibration.", theme.FAINT)
        elif mismatches := calibration.mismatches(conditions):
            self._calibration.show_text(f"Drift calibration does not match: {'; '.join(mismatches)}.", theme.WARNING)
        else:
            self._calibration.show_text(f"Drift calibration of {calibration.made:%Y-%m-%d}.", theme.FAINT)

    def _edited(self) -> None:
        if self._lens is None:
            return
        wanted = Schedule(**{name: field.value() for name, field in self.fields.items()})
        try:
            wanted.check(self._lens)
        except UserError as error:
            self.refusal.show_text(str(error))
            self.refusal.show()
            self._show(self.schedule)
            return
        self.refusal.hide()
        self.schedule = wanted
        self.changed.emit(wanted)

    def _show(self, schedule: Schedule) -> None:
        for name, field in self.fields.items():
            with QSignalBlocker(field):
                field.setValue(getattr(schedule, name))
