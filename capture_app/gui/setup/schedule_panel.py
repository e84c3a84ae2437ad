"""The controls for A_E, v_A and τ."""

from PySide6.QtCore import QSignalBlocker
from PySide6.QtWidgets import QCheckBox, QComboBox, QFormLayout, QWidget

from capture_app.acquisition.engine import CaptureEngine
from capture_app.acquisition.status import CaptureStatus
from capture_app.core.capture_core import CaptureCore
from capture_app.gui.setup.measurement_dialogs import DriftDialog, TuneDialog
from capture_app.gui.widgets import theme
from capture_app.gui.widgets.dialogs import ask_limits, ask_text
from capture_app.gui.widgets.fields import NumberField, button, row
from capture_app.gui.widgets.theme import Text
from capture_app.schema.drift import ADAPTIVE_TOLERANCE, best_fit
from capture_app.schema.schedule import Schedule
from capture_app.storage.settings import PAPER
from capture_app.tuning.adaptive import AdaptiveController
from drivers.errors import UserError

_BEYOND_ANY_LENS = 9999  # The fields take any number, so that the refusal can name the range.


class SchedulePanel(QWidget):
    def __init__(self, core: CaptureCore) -> None:
        super().__init__()
        self._core, scheduling, settings = core, core.scheduling, core.settings
        self._status: CaptureStatus | None = None
        self._shown: Schedule | None = None
        self.presets = QComboBox(placeholderText="No preset")
        self.presets.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.presets.textActivated.connect(lambda name: scheduling.change(self._presets()[name]))
        self.store = button("Save…", self._save_or_delete)
        self.fields = {
            "aperture": NumberField(0, _BEYOND_ANY_LENS, 0.05, 3, tip="Fraction of the travel from first light"),
            "speed": NumberField(0, _BEYOND_ANY_LENS, 0.1, 3, tip="Fraction of the lens's top speed"),
            "period": NumberField(0, _BEYOND_ANY_LENS, 0.5, 2, " s", "From one opening to the next"),
            "dwell": NumberField(0, _BEYOND_ANY_LENS, 0.05, 2, " s", "In the dark, before each opening"),
        }
        self.refusal = Text(colour=theme.colours.bad, wrap=True)
        self._timing, self._calibration = Text(colour=theme.colours.faint, wrap=True), Text(wrap=True)
        self._test = button("Test (O)", lambda: core.send(CaptureEngine.open_soon), "One opening, now")
        self.tune = button(
            "Tune… (T)", lambda: TuneDialog(self.window(), core).open(), "Find the setting that suits the scene"
        )
        self.focus = button("Focus (M)", lambda: scheduling.set_focusing(not scheduling.focusing), "Fast cycles", True)
        self.adaptive = QCheckBox("Adaptive")
        self.adaptive.setToolTip("Follow the light with A_E and v_A, and the motion with τ")
        self.adaptive.setChecked(settings.adaptive)
        self.adaptive.toggled.connect(lambda on: setattr(settings, "adaptive", on))
        limits = button(
            "Limits…", lambda: ask_limits(self, settings.limits, lambda new: setattr(settings, "limits", new))
        )
        self._rest = button(
            "", lambda: core.send(CaptureEngine.set_cycling, not (self._status and self._status.cycling))
        )
        self.calibrate = button("Calibrate…", lambda: DriftDialog(self.window(), core).open())

        self._form = QFormLayout(self, verticalSpacing=4)
        self._form.setContentsMargins(4, 6, 4, 0)
        self._form.addRow(row(self.presets, self.store, grow=(self.presets,)))
        titles = "Aperture A_E", "Speed v_A", "Period τ", "Dark dwell"
        for title, field in zip(titles, self.fields.values(), strict=True):
            self._form.addRow(title, field)
            field.valueChanged.connect(self._edited)
        for widget in (
            self.refusal,
            self._timing,
            row(self._test, self.tune, self.focus),
            row(self.adaptive, limits, self._rest),
            row(self._calibration, self.calibrate, grow=(self._calibration,)),
        ):
            self._form.addRow(widget)
        self._form.setRowVisible(self.refusal, False)

    def commit(self) -> None:
        """Applies a number that is typed but not yet entered."""
        for field in self.fields.values():
            field.interpretText()

    def refresh(self, status: CaptureStatus | None) -> None:
        core, schedule, self._status = self._core, self._core.settings.schedule, status
        if schedule != self._shown:
            self._show(schedule)
        self.setEnabled(bool(status and not status.fault))
        idle = not (core.link and core.link.busy)
        for control in (self.tune, self.focus, self.calibrate):
            control.setEnabled(idle and core.scheduling.can_control)
        for control in (self._test, self._rest):
            control.setEnabled(not (core.link and core.link.take))
        self.focus.setChecked(core.scheduling.focusing)
        self._rest.setText("Resume" if status and not status.cycling else "Rest iris")
        if not (status and core.link):
            self._timing.clear()
            self._calibration.clear()
            return
        ramp, controller = schedule.ramp(status.lens), core.scheduling.controller
        lines = [f"δt {ramp:.3f} s, held open {schedule.period - 2 * ramp - schedule.dwell:.2f} s"]
        if not status.cycling:
            lines.append("The iris is resting, open.")
        elif core.scheduling.focusing:
            lines.append("Focus mode: cycling fast.")
        elif status.schedule != status.wanted:
            lines.append("From the next opening.")
        self._timing.show_text(
            "\n".join([*lines, controller.message] if isinstance(controller, AdaptiveController) else lines)
        )
        now, tolerance = status.conditions(schedule), ADAPTIVE_TOLERANCE if core.settings.adaptive else 1.0
        if not (calibration := best_fit(core.link.calibrations, now)):
            self._calibration.show_text("No drift calibration.", theme.colours.faint)
        elif faults := calibration.mismatches(now, tolerance):
            self._calibration.show_text(f"⚠ Drift: {'; '.join(faults)}.", theme.colours.warning)
        else:
            self._calibration.show_text(f"Drift of {calibration.made:%Y-%m-%d}.", theme.colours.faint)

    def save_preset(self, name: str) -> None:
        if name != PAPER:
            self._core.settings.presets[name], self._shown = self._core.settings.schedule, None

    def _presets(self) -> dict[str, Schedule]:
        return {PAPER: Schedule(), **self._core.settings.presets}

    def _save_or_delete(self) -> None:
        if self._core.settings.presets.pop(self.presets.currentText(), None):
            self._shown = None
        else:
            ask_text(self, "A name for this schedule:", self.save_preset)

    def _edited(self) -> None:
        if self._status is None:
            return
        wanted = Schedule(**{name: field.value() for name, field in self.fields.items()})
        try:
            wanted.check(self._status.lens)
        except UserError as error:
            self._show(self._core.settings.schedule)
            self.refusal.show_text(str(error))
            self._form.setRowVisible(self.refusal, True)
        else:
            self._core.scheduling.change(wanted)
            self._show(wanted)

    def _show(self, schedule: Schedule) -> None:
        self._shown, presets = schedule, self._presets()
        self._form.setRowVisible(self.refusal, False)
        for name, field in self.fields.items():
            with QSignalBlocker(field):
                field.setValue(getattr(schedule, name))
        self.presets.clear()
        self.presets.addItems(list(presets))
        self.presets.setCurrentIndex(max((i for i, one in enumerate(presets.values()) if one == schedule), default=-1))
        self.store.setText("Delete" if self.presets.currentIndex() > 0 else "Save…")
