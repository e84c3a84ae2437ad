"""Small controls. Fields give the keyboard back when they are done, for the single-key shortcuts."""

from collections.abc import Callable, Iterable
from typing import Any

from PySide6.QtCore import QEvent, QObject, Qt, Signal
from PySide6.QtGui import QAction, QKeyEvent, QKeySequence
from PySide6.QtWidgets import (
    QAbstractSpinBox,
    QComboBox,
    QDialog,
    QDoubleSpinBox,
    QHBoxLayout,
    QLineEdit,
    QMenu,
    QPushButton,
    QScrollArea,
    QSlider,
    QTabBar,
    QVBoxLayout,
    QWidget,
)

Parts = tuple[QWidget, ...]


class NumberField(QDoubleSpinBox):
    def __init__(self, low: float, high: float, step: float, decimals: int, suffix: str = "", tip: str = "") -> None:
        super().__init__(decimals=decimals, singleStep=step, suffix=suffix)
        self.setToolTip(tip)
        self.setKeyboardTracking(False)
        self.setRange(low, high)
        self.editingFinished.connect(self.clearFocus)

    def event(self, event: QEvent) -> bool:
        if isinstance(event, QKeyEvent) and event.type() == QEvent.Type.ShortcutOverride and event.text().isalpha():
            event.ignore()
            return True
        return super().event(event)

    def validate(self, text: str, position: int) -> Any:
        """Takes a comma or a point as the decimal mark, whatever the locale."""
        mark = self.locale().decimalPoint()
        return super().validate(text.replace(",", mark).replace(".", mark), position)


class TextField(QLineEdit):
    """Never disable one that may have the keyboard: what is typed next would fire shortcuts."""

    entered = Signal(str)  # Once for each edit, when it is left.

    def __init__(self, hint: str = "") -> None:
        super().__init__(placeholderText=hint)
        self.returnPressed.connect(self.clearFocus)
        self.editingFinished.connect(self.commit)

    def commit(self) -> None:
        if self.isModified():
            self.setModified(False)
            self.entered.emit(self.text())

    def keyPressEvent(self, event: QKeyEvent) -> None:
        self.clearFocus() if event.key() == Qt.Key.Key_Escape else super().keyPressEvent(event)

    def show_text(self, text: str) -> None:
        if text != self.text() and not self.isModified():
            self.setText(text)
            self.setCursorPosition(0)


class WheelGuard(QObject):
    """Has the wheel scroll the panel under the pointer, and change no control in `root`."""

    def __init__(self, root: QWidget) -> None:
        super().__init__(root)
        for kind in (QAbstractSpinBox, QComboBox, QSlider, QTabBar):
            controls: Iterable[QWidget] = root.findChildren(kind)
            for control in controls:
                control.installEventFilter(self)
                if control.focusPolicy() == Qt.FocusPolicy.WheelFocus:
                    control.setFocusPolicy(Qt.FocusPolicy.StrongFocus)

    def eventFilter(self, _: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Wheel:
            event.ignore()
            return True
        return False


def button(title: str, act: Callable[[], object], tip: str = "", checkable: bool = False) -> QPushButton:
    made = QPushButton(title, autoDefault=False)
    made.setToolTip(tip)
    made.setCheckable(checkable)
    made.setMinimumWidth(28)
    made.setFocusPolicy(Qt.FocusPolicy.TabFocus)
    made.clicked.connect(lambda: act())
    return made


def add_action(menu: QMenu, title: str, act: Callable[[], object], key: str = "") -> QAction:
    action = menu.addAction(title)
    action.setShortcut(QKeySequence(key))
    action.setAutoRepeat(key.endswith(("Left", "Right")))  # A held R must not start and stop takes.
    action.triggered.connect(lambda: act())
    return action


def scrolling(panel: QWidget) -> QScrollArea:
    area = QScrollArea(widgetResizable=True)
    area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    area.setFrameShape(QScrollArea.Shape.NoFrame)
    area.setWidget(panel)
    return area


def _stack(kind: type[QHBoxLayout | QVBoxLayout], parts: Parts, grow: Parts, on: QWidget | None) -> QWidget:
    """Lays them out `on` that widget, or on a new one. Only a dialog has margins."""
    layout = kind(holder := on or QWidget())
    if not isinstance(holder, QDialog):
        layout.setContentsMargins(0, 0, 0, 0)
    for part in parts:
        layout.addWidget(part, stretch=part in grow)
    return holder


def row(*parts: QWidget, grow: Parts = (), on: QWidget | None = None) -> QWidget:
    return _stack(QHBoxLayout, parts, grow, on)


def column(*parts: QWidget, grow: Parts = (), on: QWidget | None = None) -> QWidget:
    return _stack(QVBoxLayout, parts, grow, on)
