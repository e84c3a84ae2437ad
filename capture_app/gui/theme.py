"""Colours, and labels that show text as it is."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QColor, QPalette
from PySide6.QtWidgets import QApplication, QLabel

BACKGROUND, PANEL, TEXT, FAINT = "#14171c", "#22262e", "#e8eaed", "#9aa3af"
ON, OFF = "#ffb347", "#5ab0ff"  # Apart for colour-blind eyes too.
GOOD, WARNING, BAD = "#6fd08c", "#ffd24d", "#ff7b72"


def apply_theme(app: QApplication) -> None:
    app.setStyle("Fusion")
    palette = QPalette(QColor("#313743"), QColor(PANEL))
    role = QPalette.ColorRole
    for part in (role.WindowText, role.Text, role.ButtonText):
        palette.setColor(part, QColor(TEXT))
        palette.setColor(QPalette.ColorGroup.Disabled, part, QColor("#6b7380"))
    palette.setColor(role.Base, QColor(BACKGROUND))
    palette.setColor(role.Highlight, QColor("#2f6fb3"))
    app.setPalette(palette)


class Text(QLabel):
    """Never takes a file name for markup."""

    def __init__(self, text: str = "", colour: str = TEXT, wrap: bool = False) -> None:
        super().__init__(textFormat=Qt.TextFormat.PlainText, wordWrap=wrap)
        self._colour = ""
        self.show_text(text, colour)

    def show_text(self, text: str, colour: str | None = None) -> None:
        self.setText(text)
        if colour and colour != self._colour:
            self._colour = colour
            palette = self.palette()
            palette.setColor(QPalette.ColorRole.WindowText, QColor(colour))
            self.setPalette(palette)
