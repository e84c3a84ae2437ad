"""Pictures as Qt shows them."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtGui import QImage, QPainter, QPixmap


def pixmap(picture: np.ndarray) -> QPixmap:
    """Takes 8-bit grey or RGB."""
    picture = np.ascontiguousarray(picture)
    kind = QImage.Format.Format_Grayscale8 if picture.ndim == 2 else QImage.Format.Format_RGB888
    return QPixmap.fromImage(QImage(picture.data, picture.shape[1], picture.shape[0], picture.strides[0], kind).copy())


def film_strip(paths: Sequence[Path], height: int, width: int | None = None) -> QPixmap:
    """With a `width`, as many as fit, spread over the take."""
    if not paths:
        return QPixmap()
    first = QPixmap(str(paths[0]))
    step = height * first.width() // max(first.height(), 1) + 2
    count = min(len(paths), max((width or 32_000) // step, 1))
    strip = QPixmap(count * step, height)
    strip.fill(Qt.GlobalColor.transparent)
    with QPainter(strip) as painter:
        painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
        for place, index in enumerate(np.linspace(0, len(paths) - 1, count).round().astype(int)):
            painter.drawPixmap(place * step, 0, step - 2, height, QPixmap(str(paths[index])))
    return strip
