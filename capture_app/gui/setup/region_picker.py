"""A picture on which the operator can drag a rectangle."""

import numpy as np
from PySide6.QtCore import QPointF, QRectF, QSizeF, Qt
from PySide6.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent, QPen, QPixmap
from PySide6.QtWidgets import QWidget

from capture_app.gui.widgets import theme
from capture_app.gui.widgets.pictures import pixmap
from drivers.formats.events import Size
from drivers.formats.roi import MIN_SIDE, Roi


class RegionPicker(QWidget):
    """A click without a drag goes back to the whole picture."""

    def __init__(self) -> None:
        super().__init__()
        self.setMinimumSize(320, 180)
        self.region: Roi | None = None  # In the picture's pixels.
        self.picture: np.ndarray | None = None
        self._pixmap, self._picking = QPixmap(), False
        self._corner = QPointF()

    def show_picture(self, picture: np.ndarray | None, picking: bool = False, size: Size | None = None) -> None:
        """It is stretched to `size`, in whose pixels the region is."""
        if picking != self._picking or (picture is not None and picture is not self.picture):
            self._picking = picking
            self.setCursor(Qt.CursorShape.CrossCursor if picking else Qt.CursorShape.ArrowCursor)
            if picture is not None:
                self.picture, self._pixmap = picture, pixmap(picture).scaled(*(size or picture.shape[1::-1]))
            self.update()

    def paintEvent(self, _: QPaintEvent) -> None:
        with QPainter(self) as painter:
            if self._pixmap.isNull():
                painter.setPen(QColor(theme.colours.faint))
                painter.drawText(self.rect(), Qt.AlignmentFlag.AlignCenter, "There is no picture yet.")
                return
            painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
            painter.translate(self._frame.topLeft())
            painter.scale(self._scale, self._scale)
            painter.drawPixmap(0, 0, self._pixmap)
            if self._picking and (region := self.region):
                painter.setPen(QPen(QColor(theme.DARK.on), 2 / self._scale))
                painter.drawRect(region.x, region.y, region.width, region.height)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if self._picking and not self._pixmap.isNull():
            self._corner, self.region = self._in_picture(event), None
            self.update()

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self._picking and not self._pixmap.isNull():
            box, whole = QRectF(self._corner, self._in_picture(event)).normalized(), self._pixmap.size()
            width, height = (max(round(side), MIN_SIDE) for side in (box.width(), box.height()))
            x, y = min(round(box.x()), whole.width() - width), min(round(box.y()), whole.height() - height)
            self.region = Roi(x, y, width, height)
            self.update()

    @property
    def _frame(self) -> QRectF:
        size = QSizeF(self._pixmap.size()).scaled(QSizeF(self.size()), Qt.AspectRatioMode.KeepAspectRatio)
        return QRectF(QPointF((self.width() - size.width()) / 2, (self.height() - size.height()) / 2), size)

    @property
    def _scale(self) -> float:
        return self._frame.width() / self._pixmap.width()

    def _in_picture(self, event: QMouseEvent) -> QPointF:
        point = event.position() - self._frame.topLeft()
        x, y = point.x() / self._scale, point.y() / self._scale
        return QPointF(min(max(x, 0), self._pixmap.width()), min(max(y, 0), self._pixmap.height()))
