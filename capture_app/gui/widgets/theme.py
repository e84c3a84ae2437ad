"""Colours, and labels that show text as it is. Widgets take their colours when they are made."""

from typing import Literal, NamedTuple

from PySide6.QtCore import Qt
from PySide6.QtGui import QColor, QPalette
from PySide6.QtWidgets import QApplication, QLabel


class Colours(NamedTuple):
    background: str
    panel: str
    button: str
    text: str
    faint: str
    on: str  # This and `off` are apart for colour-blind eyes too.
    off: str
    good: str
    warning: str
    bad: str


DARK = Colours(
    "#14171c", "#22262e", "#3b4252", "#e8eaed", "#9aa3af", "#ffb347", "#5ab0ff", "#6fd08c", "#ffd24d", "#ff7b72"
)
LIGHT = Colours(
    "#ffffff", "#f4f4f4", "#e0e0e0", "#000000", "#303030", "#a84b00", "#0046a8", "#005c20", "#6b4700", "#a80000"
)

colours = DARK


def apply_theme(app: QApplication, name: Literal["dark", "light"]) -> None:
    global colours
    colours = DARK if name == "dark" else LIGHT
    app.setStyle("Fusion")
    palette = QPalette(QColor(colours.button), QColor(colours.panel))
    role = QPalette.ColorRole
    for part in (role.WindowText, role.Text, role.ButtonText):
        palette.setColor(part, QColor(colours.text))
        palette.setColor(QPalette.ColorGroup.Disabled, part, QColor("#7a818c"))
    palette.setColor(role.PlaceholderText, QColor("#7a818c"))
    palette.setColor(role.Base, QColor(colours.background))
    palette.setColor(role.Highlight, QColor("#2f6fb3"))
    palette.setColor(role.HighlightedText, QColor("white"))
    app.setPalette(palette)
    palette.setColor(role.Window, QColor("#c0c4cc"))  # A check box takes its outline from this.
    app.setPalette(palette, "QCheckBox")  # type: ignore[arg-type]


class Text(QLabel):
    """Never takes a file name for markup."""

    def __init__(self, text: str = "", colour: str | None = None, wrap: bool = False) -> None:
        super().__init__(textFormat=Qt.TextFormat.PlainText, wordWrap=wrap)
        self._colour = ""
        self.show_text(text, colour or colours.text)

    def show_text(self, text: str, colour: str | None = None) -> None:
        self.setText(text)
        if colour and colour != self._colour:
            self._colour = colour
            palette = self.palette()
            palette.setColor(QPalette.ColorRole.WindowText, QColor(colour))
            self.setPalette(palette)
