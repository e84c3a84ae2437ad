"""The camera's biases, region, trigger input and TRAIL filter."""

from dataclasses import replace
from pathlib import Path

from PySide6.QtCore import QSignalBlocker, Signal
from PySide6.QtWidgets import QCheckBox, QFormLayout, QLineEdit, QWidget

from capture_app.acquisition.status import CaptureStatus
from capture_app.gui.widgets import theme
from capture_app.gui.widgets.dialogs import ask_path
from capture_app.gui.widgets.fields import NumberField, button, row
from capture_app.gui.widgets.theme import Text
from capture_app.schema.provenance import Provenance
from capture_app.storage.owned_output import OwnedOutput
from drivers.cameras.base import BIAS_RANGES, TRAIL_RANGE_MS, CameraInfo, CameraSettings
from drivers.cameras.settings_files import load_settings, save_settings
from drivers.errors import UserError, reporting
from drivers.formats.roi import Roi

_FILES = "Camera settings (*.bias *.json)"
_TRAIL_TIP = "For openings that saturate: keeps first events, at the cost of motion detail"


class CameraPanel(QWidget):
    changed = Signal(CameraSettings)

    def __init__(self) -> None:
        super().__init__()
        self._info: CameraInfo | None = None
        self.biases = {name: NumberField(*limits, 1, 0) for name, limits in BIAS_RANGES.items()}
        self.trail = NumberField(0, TRAIL_RANGE_MS[1], 10, 0, " ms", _TRAIL_TIP)
        self.trail.setSpecialValueText("Off")
        self.roi = QLineEdit(placeholderText="x,y,width,height")
        self.trigger = QCheckBox("Record the trigger input")
        self.note = Text(colour=theme.colours.bad, wrap=True)
        self._facts = Text(colour=theme.colours.faint, wrap=True)
        load = button("Load…", lambda: ask_path(self, "Load camera settings", self.load, _FILES))
        save = button("Save…", lambda: ask_path(self, "Save camera settings", self.save, _FILES, new_suffix="bias"))
        self._form = form = QFormLayout(self)
        form.setVerticalSpacing(3)
        for name, field in (*self.biases.items(), ("TRAIL filter", self.trail)):
            form.addRow(name, field)
            field.valueChanged.connect(self._edited)
        form.addRow("Region", self.roi)
        self.roi.editingFinished.connect(self._edited)
        self.trigger.clicked.connect(self._edited)
        for widget in (self.trigger, row(load, save), self.note, self._facts):
            form.addRow(widget)

    def refresh(self, status: CaptureStatus | None, busy: bool) -> None:
        self.setEnabled(bool(status and not status.fault))
        if status is None:
            return
        if status.camera != self._info:
            self._info = status.camera
            self._show(status.camera)
        self.roi.setEnabled(not busy)
        self.trigger.setEnabled(not busy)
        heat = "" if status.camera_celsius is None else f"{status.camera_celsius:.0f} °C, "
        self._facts.show_text(f"{heat}{len(status.camera.settings.masked)} pixels masked")

    def load(self, path: Path) -> None:
        assert self._info is not None
        with reporting(self._refuse):
            settings, left_off = load_settings(path, self._info.settings)
            self._submit(settings)
            self.note.show_text(f"Left off: {', '.join(left_off)}." if left_off else "", theme.colours.warning)

    def save(self, path: Path) -> None:
        assert self._info is not None
        with reporting(self._refuse):
            with OwnedOutput(path).write(Provenance(), replace=True) as draft:  # The dialog has asked.
                save_settings(draft.path, self._info.settings)
            self.note.show_text(f"Saved {path.name}.", theme.colours.faint)

    def _edited(self) -> None:
        if self._info is None:
            return
        try:
            self._submit(
                replace(
                    self._info.settings,
                    biases={
                        name: round(f.value()) for name, f in self.biases.items() if name in self._info.bias_ranges
                    },
                    trail_ms=round(self.trail.value()),
                    roi=Roi.parse(self.roi.text()) if self.roi.text().strip() else None,
                    trigger=self.trigger.isChecked(),
                )
            )
            self.note.clear()
        except UserError as error:
            self._refuse(str(error))
            self._show(self._info)

    def _refuse(self, reason: str) -> None:
        self.note.show_text(reason, theme.colours.bad)

    def _submit(self, settings: CameraSettings) -> None:
        assert self._info is not None
        self._info.check(settings)
        self.changed.emit(settings)

    def _show(self, info: CameraInfo) -> None:
        for name, field in self.biases.items():
            low, high = info.bias_ranges.get(name, (0, 0))
            with QSignalBlocker(field):
                field.setRange(low, high)
                field.setValue(info.settings.biases.get(name, 0))
            field.setToolTip(f"An offset from the factory trim: {low} to {high}")
        with QSignalBlocker(self.trail):
            self.trail.setValue(info.settings.trail_ms)
        self._form.setRowVisible(self.trail, "trail" in info.filters)
        self.roi.setText(str(info.settings.roi or ""))
        self.trigger.setChecked(info.settings.trigger)
