"""One picture with zoom, and the choice of what it shows."""

import time
from math import ceil
from typing import cast

import numpy as np
from PySide6.QtCore import QPointF, Signal
from PySide6.QtWidgets import QComboBox, QHBoxLayout, QPushButton, QVBoxLayout, QWidget

from capture_app.core.capture_core import CaptureCore
from capture_app.core.preview.resolution import Viewport
from capture_app.core.preview.snapshot import Snapshot
from capture_app.gui.widgets import theme
from capture_app.gui.widgets.picture_view import EVENT_COLOURS, EVENT_LEGEND, PictureView
from capture_app.gui.widgets.theme import Text
from capture_app.schema.settings import View
from drivers.formats.events import Size
from drivers.formats.roi import Roi

VIEWS: dict[View, str] = {
    "live": "Reconstruction",
    "events": "Raw events",
    "keyframe": "Latest keyframe",
    "full": "Last cycle, full result",
    "pinned": "Pinned keyframe",
    "magnifier": "Magnifier",
}

_MAGNIFICATION = 5
_NO_KEYFRAME = "No keyframe: the iris has not been seen to open. Showing events."


class Pane(QWidget):
    full_requested = Signal()
    clicked = Signal(QPointF)  # In pixels of the picture.

    def __init__(self, view: View) -> None:
        super().__init__()
        self._chooser = QComboBox()
        for key, title in VIEWS.items():
            self._chooser.addItem(title, key)
        self._chooser.setCurrentIndex(list(VIEWS).index(view))
        self._chooser.currentIndexChanged.connect(self._request)
        self._again = QPushButton("Update")
        self._again.clicked.connect(self._request)
        self.caption = Text(colour=theme.colours.faint)
        self.caption.setMinimumWidth(1)
        fit = QPushButton("Fit")
        fit.setToolTip("Scroll to zoom, drag to pan")
        fit.clicked.connect(self.fit)

        self.canvas = PictureView()
        self.canvas.clicked.connect(self.clicked)
        self.message = self.canvas.message
        self.picture: np.ndarray | None = None
        self._lut: np.ndarray | None = None
        self._spot: QPointF | None = None
        self._in_view: Roi | None = None

        header = QHBoxLayout()
        for widget in (self._chooser, self._again, self.caption, fit):
            header.addWidget(widget, stretch=widget is self.caption)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addLayout(header)
        layout.addWidget(self.canvas, stretch=1)

    @property
    def view(self) -> View:
        return cast(View, self._chooser.currentData())

    def choose(self, view: View) -> None:
        self._chooser.setCurrentIndex(list(VIEWS).index(view))

    def fit(self) -> None:
        self.canvas.fit()

    def magnify(self, spot: QPointF) -> None:
        self._spot, self._lut = spot, None

    def viewport(self, sensor: Size) -> Viewport | None:
        """What the preview must compute for it."""
        region, scale = self.canvas.visible(sensor)
        if self.view == "magnifier":
            region, scale = self._magnified(sensor), scale / _MAGNIFICATION
        self._in_view = region
        return None if self.view in ("events", "pinned") else Viewport(region, scale)

    def refresh(self, core: CaptureCore, snapshot: Snapshot, lut: np.ndarray) -> None:
        """`lut` maps grey levels to what is shown."""
        picture, caption, colour = self._content(core, snapshot)
        message = snapshot.message or (caption if picture is None else "")
        self._again.setVisible(self.view == "full")
        self.caption.show_text("" if message else caption, colour)
        if snapshot.message or picture is None:
            self.canvas.show_message(message)
            picture = None
        elif picture is not self.picture or lut is not self._lut:
            self._show(picture, EVENT_COLOURS if picture is snapshot.events else lut, snapshot)
        self.picture, self._lut = picture, lut

    def _show(self, picture: np.ndarray, lut: np.ndarray, snapshot: Snapshot) -> None:
        layers = (layer for layer in snapshot.layers if picture is layer.live or picture is layer.keyframe)
        region = next((layer.region for layer in layers), Roi(0, 0, *snapshot.size))
        if self.view == "magnifier":
            part, scale = self._magnified(snapshot.size), picture.shape[1] / region.width
            left, top = (int(scale * side) for side in (part.x - region.x, part.y - region.y))
            picture = picture[top : top + ceil(scale * part.height), left : left + ceil(scale * part.width)].copy()
        self.canvas.show_picture(picture, lut, snapshot.size, None if self.view == "magnifier" else region)

    def _magnified(self, sensor: Size) -> Roi:
        sides = np.maximum(np.array(sensor) // _MAGNIFICATION, 1)
        middle = np.array([self._spot.x(), self._spot.y()], int) if self._spot else np.array(sensor) // 2
        return Roi(*np.clip(middle - sides // 2, 0, sensor - sides).tolist(), *sides.tolist())

    def _content(self, core: CaptureCore, snapshot: Snapshot) -> tuple[np.ndarray | None, str, str]:
        faint = theme.colours.faint
        if self.view == "events":
            return snapshot.events, EVENT_LEGEND, faint
        if self.view == "pinned":
            return (*core.pinned, faint) if core.pinned else (None, "Press P to pin a keyframe.", faint)
        if self.view == "full" and core.preview:
            frames, message = core.preview.last_cycle.frames, core.preview.last_cycle.message
            if not frames:
                return None, message, faint
            share = time.monotonic() * 1e6 / max(frames[-1].t_us - frames[0].t_us, 1) % 1
            frame = frames[int(share * len(frames))]
            return frame.picture, message or f"In a loop: {frame.t_us / 1e6:.2f} s", faint
        if not snapshot.layers:
            return snapshot.events, _NO_KEYFRAME, theme.colours.warning
        wanted = self._magnified(snapshot.size) if self.view == "magnifier" else self._in_view
        layer = snapshot.layers[-1 if wanted and snapshot.layers[-1].region.contains(wanted) else 0]
        if self.view == "keyframe":
            return layer.keyframe, core.keyframe_caption, faint
        if self.view == "magnifier":
            return layer.keyframe, "Click the other picture to move it", faint
        if snapshot.stale:
            return layer.live, "Stale until the next keyframe: the preview lost events", theme.colours.warning
        return layer.live, "Held while the iris moves" if snapshot.held else "", faint

    def _request(self) -> None:
        self._lut = None
        if self.view == "full":
            self.full_requested.emit()
