"""One picture with zoom, and the choice of what it shows."""

import time
from typing import cast

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QComboBox, QGridLayout, QHBoxLayout, QPushButton, QVBoxLayout, QWidget

from capture_app.gui import theme
from capture_app.gui.theme import Text
from capture_app.phases.segmenter import Phase
from capture_app.preview.last_cycle import LastCycle
from capture_app.preview.worker import Snapshot
from capture_app.settings import View

VIEWS: dict[View, str] = {
    "live": "Reconstruction",
    "events": "Raw events",
    "keyframe": "Latest keyframe",
    "full": "Last cycle, full result",
}

_EVENT_COLOURS = np.zeros((256, 3), np.uint8)
_EVENT_COLOURS[:3] = [pg.mkColor(colour).getRgb()[:3] for colour in ("#000000", theme.OFF, theme.ON)]
_NO_KEYFRAME = "No keyframe: the iris has not been seen to open. Showing events."


class Pane(QWidget):
    full_requested = Signal()

    def __init__(self, view: View) -> None:
        super().__init__()
        self._chooser = QComboBox()
        for key, title in VIEWS.items():
            self._chooser.addItem(title, key)
        self._chooser.setCurrentIndex(list(VIEWS).index(view))
        self._chooser.currentIndexChanged.connect(self._request)
        self._again = QPushButton("Update")
        self._again.clicked.connect(self._request)
        self.caption = Text(colour=theme.FAINT)
        self.caption.setMinimumWidth(1)
        fit = QPushButton("Fit")
        fit.setToolTip("Scroll to zoom, drag to pan")
        fit.clicked.connect(self.fit)

        self._image = pg.ImageItem(axisOrder="row-major")
        self.box = pg.ViewBox(lockAspect=True, invertY=True, enableMenu=False, defaultPadding=0)
        self.box.addItem(self._image)
        canvas = pg.GraphicsView(background=theme.BACKGROUND)
        canvas.setCentralItem(self.box)
        self.message = Text(wrap=True)
        self.message.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.picture: np.ndarray | None = None

        header = QHBoxLayout()
        for widget in (self._chooser, self._again, self.caption, fit):
            header.addWidget(widget, stretch=widget is self.caption)
        stack = QGridLayout()
        stack.addWidget(canvas, 0, 0)
        stack.addWidget(self.message, 0, 0)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addLayout(header)
        layout.addLayout(stack, stretch=1)

    @property
    def view(self) -> View:
        return cast(View, self._chooser.currentData())

    def choose(self, view: View) -> None:
        self._chooser.setCurrentIndex(list(VIEWS).index(view))

    def fit(self) -> None:
        self.box.enableAutoRange()

    def refresh(self, snapshot: Snapshot, last_cycle: LastCycle | None) -> None:
        picture, caption, colour = self._content(snapshot, last_cycle)
        message = snapshot.message or (caption if picture is None else "")
        self._again.setVisible(self.view == "full")
        self.caption.show_text("" if message else caption, colour)
        self.caption.setToolTip(caption)
        self.message.show_text(message)
        self.message.setVisible(bool(message))
        if snapshot.message or picture is None:
            self._image.clear()
            picture = None
        elif picture is not self.picture:
            colours = _EVENT_COLOURS if picture is snapshot.events else None
            self._image.setImage(picture, autoLevels=False, levels=(0, 255), lut=colours)
            if self.picture is None or self.picture.shape != picture.shape:
                self.fit()
        self.picture = picture

    def _content(self, snapshot: Snapshot, last_cycle: LastCycle | None) -> tuple[np.ndarray | None, str, str]:
        if self.view == "events":
            return snapshot.events, "Orange is ON, blue is OFF", theme.FAINT
        if self.view == "full" and last_cycle:
            frames = last_cycle.frames
            if not frames:
                return None, last_cycle.message, theme.FAINT
            share = time.monotonic() * 1e6 / max(frames[-1].t_us - frames[0].t_us, 1) % 1
            frame = frames[int(share * len(frames))]
            return frame.picture, last_cycle.message or f"In a loop: {frame.t_us / 1e6:.2f} s", theme.FAINT
        if snapshot.keyframe is None or snapshot.live is None:
            return snapshot.events, _NO_KEYFRAME, theme.WARNING
        if snapshot.saturated:
            picture = snapshot.keyframe if self.view == "keyframe" else snapshot.live
            return picture, "The opening saturated the camera: lower v_A or raise bias_diff_on", theme.WARNING
        if self.view == "keyframe":
            return snapshot.keyframe, f"{snapshot.fired:.1%} of the pixels fired", theme.FAINT
        if snapshot.stale:
            return snapshot.live, "Stale until the next keyframe: the preview lost events", theme.WARNING
        return snapshot.live, "" if snapshot.phase is Phase.MOTION else "Held while the iris moves", theme.FAINT

    def _request(self) -> None:
        if self.view == "full":
            self.full_requested.emit()
