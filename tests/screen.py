"""Looks at the window and types into it."""

import numpy as np
from PySide6.QtGui import QAction


def on_screen(pane):
    """The grey levels in the middle of the pane, as they were really drawn."""
    image = pane.grab().toImage()
    columns, rows = (np.linspace(0.35, 0.65, 20) * side for side in (image.width(), image.height()))
    return np.array([image.pixelColor(int(x), int(y)).green() for x in columns for y in rows])


def type_into(qtbot, field, text):
    field.setFocus()
    field.selectAll()
    qtbot.keyClicks(field, text)


def trigger(window, title):
    next(action for action in window.findChildren(QAction) if title in action.text().replace("&", "")).trigger()
