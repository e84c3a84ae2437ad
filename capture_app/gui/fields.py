"""Number fields that leave the single-key shortcuts alone."""

from PySide6.QtCore import QEvent
from PySide6.QtGui import QKeyEvent, QValidator
from PySide6.QtWidgets import QDoubleSpinBox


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
