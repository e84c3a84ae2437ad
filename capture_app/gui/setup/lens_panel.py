"""Zoom, focus and backlash, and the lens's health."""

from functools import partial

from PySide6.QtCore import QSignalBlocker, Signal
from PySide6.QtWidgets import QCheckBox, QFormLayout, QPushButton, QWidget

from capture_app.acquisition.status import CaptureStatus
from capture_app.gui.widgets import theme
from capture_app.gui.widgets.fields import NumberField
from capture_app.gui.widgets.theme import Text
from drivers.lenses.base import LensInfo


class LensPanel(QWidget):
    axis_moved = Signal(str, int)
    backlash_set = Signal(bool)

    def __init__(self) -> None:
        super().__init__()
        self._info: LensInfo | None = None
        self.axes = {name: NumberField(0, 1, 1, 0) for name in ("zoom", "focus")}
        self._backlash = QCheckBox("Backlash correction")
        self._backlash.clicked.connect(self.backlash_set)
        self._facts = Text(colour=theme.colours.faint, wrap=True)
        self._form = QFormLayout(self)
        for name, field in self.axes.items():
            self._form.addRow(name.title(), field)
            field.valueChanged.connect(partial(self._move, name))
        self.autofocus = QPushButton("Autofocus…")
        self._form.addRow(self.autofocus)
        self._form.addRow(self._backlash)
        self._form.addRow(self._facts)

    def refresh(self, status: CaptureStatus | None, recording: bool) -> None:
        self.setEnabled(bool(status and not status.fault and not recording))
        if status is None:
            return
        if status.lens != self._info:
            self._info = status.lens
            self._show(status.lens)
        facts = [f"{status.lens.model} {status.lens.serial}"]
        if health := status.lens_health:
            low, high = health.celsius_range
            facts += [f"{health.celsius} °C (its own minimum {low}, maximum {high})"]
            facts += [f"Iris counter {health.count:,} of {health.max_count:,}"]
        self._facts.show_text("\n".join(facts))

    def _move(self, name: str, position: float) -> None:
        self.axis_moved.emit(name, round(position))

    def _show(self, info: LensInfo) -> None:
        for name, field in self.axes.items():
            self._form.setRowVisible(field, name in info.axes)
            if axis := info.axes.get(name):
                with QSignalBlocker(field):
                    field.setRange(axis.lowest, axis.highest)
                    field.setSingleStep(max((axis.highest - axis.lowest) // 200, 1))
                    field.setSpecialValueText("Not initialised" if axis.position is None else "")
                    field.setValue(axis.lowest if axis.position is None else axis.position)
                field.setToolTip(f"{axis.lowest} to {axis.highest}")
        self._form.setRowVisible(self.autofocus, "focus" in info.axes)
        self._form.setRowVisible(self._backlash, info.backlash is not None)
        self._backlash.setChecked(bool(info.backlash))
