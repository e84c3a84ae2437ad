"""The pictures, and how they are shown."""

from typing import cast, get_args

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QCheckBox, QComboBox, QSlider, QVBoxLayout, QWidget

from capture_app.core.capture_core import CaptureCore
from capture_app.core.preview.display_lut import Curve, display_lut
from capture_app.core.preview.snapshot import Snapshot
from capture_app.gui.shoot.pane import Pane
from capture_app.gui.widgets.fields import button, row
from capture_app.gui.widgets.theme import Text
from capture_app.schema.settings import View
from drivers.formats.events import Size

_STEPS_PER_STOP = 3


class Viewer(QWidget):
    """`controls` is for the window to place."""

    def __init__(self, core: CaptureCore) -> None:
        super().__init__()
        self._core, settings = core, core.settings
        self.main, self.side = Pane(settings.main_view), Pane(settings.side_view or "events")
        self.side.canvas.follow(self.main.canvas)
        for pane, other in ((self.main, self.side), (self.side, self.main)):
            pane.full_requested.connect(core.request_full_result)
            pane.clicked.connect(other.magnify)
        self.side_by_side = QCheckBox("Side by side (S)")
        self.side_by_side.setChecked(settings.side_view is not None)
        self.side_by_side.toggled.connect(self.side.setVisible)
        self.exposure = QSlider(Qt.Orientation.Horizontal)
        self.exposure.setRange(-4 * _STEPS_PER_STOP, 4 * _STEPS_PER_STOP)
        self.exposure.setFixedWidth(110)
        self.exposure.setPageStep(_STEPS_PER_STOP)
        self.exposure.setToolTip("For the screen only. The recording is never changed.")
        self._stops, self.curve = Text(), QComboBox()
        self.curve.addItems(get_args(Curve))
        self.controls = row(self._stops, self.exposure, self.curve, button("Pin (P)", self.pin), self.side_by_side)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(row(self.main, self.side, grow=(self.main, self.side)))
        self.side.setVisible(self.side_by_side.isChecked())
        self._lut, self._lut_for = display_lut(None, 0, "Automatic tone"), (0, 1e9, "")
        self._before_focusing: tuple[View, View | None] | None = None

    @property
    def views(self) -> tuple[View, View | None]:
        """The operator's own choice."""
        return self._before_focusing or (self.main.view, self.side.view if self.side_by_side.isChecked() else None)

    def pin(self) -> None:
        self._core.pin()
        self._show("keyframe", "pinned")

    def refresh(self, snapshot: Snapshot) -> None:
        if self._core.scheduling.focusing != bool(self._before_focusing):
            views, self._before_focusing = self.views, None if self._before_focusing else self.views
            self._show(*(("keyframe", "magnifier") if self._before_focusing else views))
        stops, curve = self.exposure.value() / _STEPS_PER_STOP, self.curve.currentText()
        if (wanted := (id(snapshot.tone), stops, curve)) != self._lut_for:
            self._lut, self._lut_for = display_lut(snapshot.tone, stops, cast(Curve, curve)), wanted
            self._stops.show_text(f"Exposure {stops:+.1f}")
        for pane in (self.main, self.side):
            if pane.isVisible():
                pane.refresh(self._core, snapshot, self._lut)

    def tell_viewports(self, sensor: Size) -> None:
        """Out of sight, the last ones stand."""
        if self.isVisible() and sensor.pixels:
            viewports = (pane.viewport(sensor) for pane in (self.main, self.side) if pane.isVisible())
            self._core.resolution.viewports = tuple(filter(None, viewports))

    def _show(self, main: View, side: View | None) -> None:
        self.main.choose(main)
        self.side.choose(side or self.side.view)
        self.side_by_side.setChecked(side is not None)
