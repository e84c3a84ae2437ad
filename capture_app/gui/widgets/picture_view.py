"""A picture with zoom, or a message in its place."""

from dataclasses import astuple

import cv2
import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QPointF, QRectF, QSizeF, Qt, Signal
from PySide6.QtGui import QImage, QPen, QPixmap, QTransform
from PySide6.QtWidgets import QGraphicsPixmapItem, QGraphicsRectItem, QGridLayout, QWidget

from capture_app.gui.widgets import theme
from capture_app.gui.widgets.theme import Text
from drivers.formats.events import Size
from drivers.formats.roi import Roi

EVENT_COLOURS = np.zeros((256, 3), np.uint8)
EVENT_COLOURS[:3] = [pg.mkColor(colour).getRgb()[:3] for colour in ("#000000", theme.DARK.off, theme.DARK.on)]
EVENT_LEGEND = "Orange is ON, blue is OFF"

_BLOCKS = 3  # From this enlargement on, single pixels show as squares.


def _coloured(picture: np.ndarray, lut: np.ndarray | None) -> QPixmap:
    """Qt scales this format three times as fast as one with a colour table."""
    channels = np.reshape(np.arange(256) if lut is None else lut, (256, -1)) * np.array([1 << 16, 1 << 8, 1])
    pixels = cv2.LUT(picture, (channels.sum(axis=1) - (1 << 24)).astype(np.int32))
    return QPixmap.fromImage(QImage(pixels.data, picture.shape[1], len(picture), QImage.Format.Format_RGB32).copy())


class PictureView(QWidget):
    clicked = Signal(QPointF)  # In pixels of the picture.

    def __init__(self) -> None:
        super().__init__()
        self._image = QGraphicsPixmapItem()
        self._image.setShapeMode(QGraphicsPixmapItem.ShapeMode.BoundingRectShape)
        self._size: Size | None = None
        self._frame = QGraphicsRectItem()  # What "Fit" shows, whichever region the image covers.
        self._frame.setPen(QPen(Qt.GlobalColor.transparent, 0))
        self.box = pg.ViewBox(lockAspect=True, invertY=True, enableMenu=False, defaultPadding=0)
        self.box.addItem(self._frame)
        self.box.addItem(self._image, ignoreBounds=True)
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
        x, y, width, height = astuple(region or Roi(0, 0, *size))
        self._image.setPixmap(_coloured(picture, lut))
        across, down = width / picture.shape[1], height / len(picture)  # It has the first of so many pixels.
        self._image.setTransform(QTransform(across, 0, 0, down, x - (across - 1) / 2, y - (down - 1) / 2))
        enlarged, modes = self.box.width() > _BLOCKS * self.box.viewRect().width(), Qt.TransformationMode
        self._image.setTransformationMode(modes.FastTransformation if enlarged else modes.SmoothTransformation)
        self._image.show()
        if size != self._size:
            self._size = size
            self._frame.setRect(0, 0, *size)
            self.fit()

    def show_message(self, message: str) -> None:
        self.message.show_text(message)
        self.message.setVisible(bool(message))
        self._image.hide()
