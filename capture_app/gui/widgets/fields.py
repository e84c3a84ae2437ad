"""Small controls. Fields give the keyboard back when they are done, for the single-key shortcuts."""

from collections.abc import Callable

from PySide6.QtCore import QEvent, Qt
from PySide6.QtGui import QKeyEvent, QValidator
from PySide6.QtWidgets import QBoxLayout, QDoubleSpinBox, QHBoxLayout, QLineEdit, QPushButton, QVBoxLayout, QWidget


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

    def validate(self, text: str, position: int) -> tuple[QValidator.State, str, int]:
        """Takes a comma or a point as the decimal mark, whatever the locale."""
        mark = self.locale().decimalPoint()
        return super().validate(text.replace(",", mark).replace(".", mark), position)


class TextField(QLineEdit):
    def __init__(self, hint: str = "") -> None:
        super().__init__(placeholderText=hint)
        self.returnPressed.connect(self.clearFocus)

    def show_text(self, text: str) -> None:
        if text != self.text() and not self.hasFocus():
            self.setText(text)
            self.setCursorPosition(0)


def button(title: str, act: Callable[[], object], tip: str = "", checkable: bool = False) -> QPushButton:
    made = QPushButton(title, autoDefault=False)
    made.setToolTip(tip)
    made.setCheckable(checkable)
    made.setMinimumWidth(28)
    made.setFocusPolicy(Qt.FocusPolicy.TabFocus)
    made.clicked.connect(lambda: act())
    return made


def _stack(kind: Callable[[QWidget], QBoxLayout], parts: tuple[QWidget, ...], grow: tuple[QWidget, ...]) -> QWidget:
    holder = QWidget()
    layout = kind(holder)
    layout.setContentsMargins(0, 0, 0, 0)
    for part in parts:
        layout.addWidget(part, stretch=part in grow)
    return holder


def row(*parts: QWidget, grow: tuple[QWidget, ...] = ()) -> QWidget:
    return _stack(QHBoxLayout, parts, grow)


def column(*parts: QWidget, grow: tuple[QWidget, ...] = ()) -> QWidget:
    return _stack(QVBoxLayout, parts, grow)
