"""A picture with zoom, or a message in its place."""

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QPointF, Qt, Signal
from PySide6.QtWidgets import QGridLayout, QWidget

from capture_app.gui.widgets import theme
from capture_app.gui.widgets.theme import Text

EVENT_COLOURS = np.zeros((256, 3), np.uint8)
EVENT_COLOURS[:3] = [pg.mkColor(colour).getRgb()[:3] for colour in ("#000000", theme.DARK.off, theme.DARK.on)]
EVENT_LEGEND = "Orange is ON, blue is OFF"


class PictureView(QWidget):
    clicked = Signal(QPointF)  # In pixels of the picture.

    def __init__(self) -> None:
        super().__init__()
        self._image = pg.ImageItem(axisOrder="row-major")
        self._shape: tuple[int, ...] | None = None
        self.box = pg.ViewBox(lockAspect=True, invertY=True, enableMenu=False, defaultPadding=0)
        self.box.addItem(self._image)
        canvas = pg.GraphicsView(background=theme.colours.background)
        canvas.setCentralItem(self.box)
        canvas.scene().sigMouseClicked.connect(
            lambda click: self.clicked.emit(self.box.mapSceneToView(click.scenePos()))
        )
        self.message = Text(wrap=True)
        self.message.setAlignment(Qt.AlignmentFlag.AlignCenter)
        stack = QGridLayout(self)
        stack.setContentsMargins(0, 0, 0, 0)
        stack.addWidget(canvas, 0, 0)
        stack.addWidget(self.message, 0, 0)

    def follow(self, other: "PictureView") -> None:
        """Zooms and pans with it."""
        self.box.setXLink(other.box)
        self.box.setYLink(other.box)

    def fit(self) -> None:
        self.box.enableAutoRange()

    def show_picture(self, picture: np.ndarray, lut: np.ndarray | None, shape: tuple[int, ...] | None = None) -> None:
        """Stretched to `shape`, if one is given."""
        shape = shape or picture.shape
        self.message.clear()
        self.message.hide()
        self._image.setLookupTable(lut, update=False)
        self._image.setImage(picture, autoLevels=False, levels=(0, 255))
        self._image.setRect(0, 0, *shape[::-1])
        if shape != self._shape:
            self._shape = shape
            self.fit()

    def show_message(self, message: str) -> None:
        self.message.show_text(message)
        self.message.setVisible(bool(message))
        if self._image.image is not None:
            self._image.clear()
