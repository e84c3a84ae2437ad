"""A picture with zoom, or a message in its place."""

from dataclasses import astuple

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QPointF, QRectF, QSizeF, Qt, Signal
from PySide6.QtGui import QPainter, QPen
from PySide6.QtWidgets import QGraphicsRectItem, QGridLayout, QWidget

from capture_app.gui.widgets import theme
from capture_app.gui.widgets.theme import Text
from drivers.formats.events import Size
from drivers.formats.roi import Roi

EVENT_COLOURS = np.zeros((256, 3), np.uint8)
EVENT_COLOURS[:3] = [pg.mkColor(colour).getRgb()[:3] for colour in ("#000000", theme.DARK.off, theme.DARK.on)]
EVENT_LEGEND = "Orange is ON, blue is OFF"

_BLOCKS = 3  # From this enlargement on, single pixels show as squares.


class PictureView(QWidget):
    clicked = Signal(QPointF)  # In pixels of the picture.

    def __init__(self) -> None:
        super().__init__()
        self._image = pg.ImageItem(axisOrder="row-major")
        self._size: Size | None = None
        self._frame = QGraphicsRectItem()  # What "Fit" shows, whichever region the image covers.
        self._frame.setPen(QPen(Qt.GlobalColor.transparent, 0))
        self.box = pg.ViewBox(lockAspect=True, invertY=True, enableMenu=False, defaultPadding=0)
        self.box.addItem(self._frame)
        self.box.addItem(self._image, ignoreBounds=True)
        self._canvas = canvas = pg.GraphicsView(background=theme.colours.background)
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

    def visible(self, size: Size) -> tuple[Roi, float]:
        """The part of a picture of that size that is in view, and its pixels for each of the screen's."""
        whole, screen = QRectF(0, 0, *size), self.box.size().expandedTo(QSizeF(1, 1)) * self.devicePixelRatioF()
        if size != self._size or (part := self.box.viewRect().intersected(whole).toAlignedRect()).isEmpty():
            return Roi(0, 0, *size), max(size.width / screen.width(), size.height / screen.height())
        return Roi(part.x(), part.y(), part.width(), part.height()), self.box.viewRect().width() / screen.width()

    def show_picture(
        self, picture: np.ndarray, lut: np.ndarray | None, size: Size | None = None, region: Roi | None = None
    ) -> None:
        """It is stretched over a `region` of a picture of that `size`, or over all of it."""
        size = size or Size(*picture.shape[1::-1])
        self.message.clear()
        self.message.hide()
        self._image.setLookupTable(lut, update=False)
        self._image.setImage(picture, autoLevels=False, levels=(0, 255))
        enlarged = self.box.width() > _BLOCKS * self.box.viewRect().width()
        self._canvas.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform, not enlarged)
        self._image.setRect(*astuple(region or Roi(0, 0, *size)))
        if size != self._size:
            self._size = size
            self._frame.setRect(0, 0, *size)
            self.fit()

    def show_message(self, message: str) -> None:
        self.message.show_text(message)
        self.message.setVisible(bool(message))
        if self._image.image is not None:
            self._image.clear()
