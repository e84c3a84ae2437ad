"""Dialogs. They call back instead of waiting, so the preview goes on behind them."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import (
    QComboBox,
    QDialog,
    QDialogButtonBox,
    QFileDialog,
    QFormLayout,
    QInputDialog,
    QLineEdit,
    QMessageBox,
    QPlainTextEdit,
    QWidget,
)

from capture_app.gui.widgets import theme
from capture_app.gui.widgets.fields import NumberField, column, row
from capture_app.gui.widgets.theme import Text
from capture_app.schema.settings import AdaptiveLimits, RigConfig
from capture_app.storage.shot_list import ShotList
from drivers.cameras.backends import BACKENDS

_CAMERAS: dict[str | None, str] = {
    None: "Whichever is attached",
    **{name: one.title for name, one in BACKENDS.items()},
    "sim": "Simulated",
}
_LENSES = {None: "The camera's usual one", "lensconnect": "LensConnect", "grbl": "Grbl", "manual": "Manual iris"}


def _open(dialog: QDialog) -> QDialog:
    dialog.finished.connect(dialog.deleteLater)
    dialog.open()
    return dialog


def ask_path(
    parent: QWidget,
    title: str,
    then: Callable[[Path], object],
    kinds: str | None = None,
    start: Path | None = None,
    new_suffix: str | None = None,
) -> None:
    """Asks for a folder; with `kinds`, for a file; with `new_suffix` too, for one to write."""
    dialog = QFileDialog(parent, title, str(start or ""), kinds or "")
    if new_suffix:
        dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
        dialog.setDefaultSuffix(new_suffix)
    else:
        dialog.setFileMode(QFileDialog.FileMode.ExistingFile if kinds else QFileDialog.FileMode.Directory)
    dialog.fileSelected.connect(lambda name: then(Path(name)))
    _open(dialog)


def ask_rig(parent: QWidget, choice: RigConfig, then: Callable[[RigConfig], object]) -> QDialog:
    def chooser(titles: dict[str | None, str], current: str | None) -> QComboBox:
        box = QComboBox()
        box.addItems(list(titles.values()))
        box.setCurrentText(titles.get(current, ""))
        return box

    camera, lens = chooser(_CAMERAS, choice.camera), chooser(_LENSES, choice.lens)
    texts = {name: QLineEdit(getattr(choice, name) or "") for name in ("camera_serial", "lens_serial", "port")}
    numbers = {
        "travel": NumberField(-10_000, 10_000, 1, 2, tip="From open to closed, in Grbl's units"),
        "read_pause": NumberField(0, 1, 0.01, 3, " s", "Raise it if the lens's replies come out wrong"),
        "hottest_lens": NumberField(0, 150, 5, 0, " °C"),
    }
    for name, field in numbers.items():
        field.setValue(getattr(choice, name) or 0)
    labels = ("Camera", "Lens", "Camera serial", "Lens serial", "Grbl port", "Grbl travel", "Read pause", "Warn above")

    def connect() -> None:
        kinds = {"camera": list(_CAMERAS)[camera.currentIndex()], "lens": list(_LENSES)[lens.currentIndex()]}
        typed = {name: field.text().strip() or None for name, field in texts.items()}
        then(replace(choice, **kinds, **typed, **{name: field.value() for name, field in numbers.items()}))  # type: ignore[arg-type]

    rows = dict(zip(labels, (camera, lens, *texts.values(), *numbers.values()), strict=True))
    return _ask_form(parent, "Choose the rig", rows, "Connect", connect)


def ask_limits(parent: QWidget, limits: AdaptiveLimits, then: Callable[[AdaptiveLimits], object]) -> QDialog:
    pairs = {
        "A_E": [NumberField(0.01, 1, 0.05, 2) for _ in range(2)],
        "v_A": [NumberField(0.01, 1, 0.1, 2) for _ in range(2)],
        "τ": [NumberField(0.3, 600, 0.5, 1, " s") for _ in range(2)],
    }
    for (low, high), ends in zip(pairs.values(), vars(limits).values(), strict=True):
        low.setValue(ends[0])
        high.setValue(ends[1])

    def apply() -> None:
        then(AdaptiveLimits(*((min(a.value(), b.value()), max(a.value(), b.value())) for a, b in pairs.values())))

    rows = {name: row(low, Text("to"), high, grow=(low, high)) for name, (low, high) in pairs.items()}
    return _ask_form(parent, "Limits for adaptive mode", rows, "Apply", apply)


def ask_text(parent: QWidget, question: str, then: Callable[[str], object]) -> None:
    dialog = QInputDialog(parent)
    dialog.setLabelText(question)
    dialog.textValueSelected.connect(lambda text: text.strip() and then(text.strip()))
    _open(dialog)


def show_shot_list(parent: QWidget, found: ShotList) -> QDialog:
    reading = [Text(line, theme.colours.warning if line == found.warning else None, True) for line in found.reading]
    return show_lines(parent, "How the shot list was read", list(map(str, found.shots)), *reading)


def show_lines(parent: QWidget, title: str, lines: list[str], *above: QWidget) -> QDialog:
    dialog = QDialog(parent)
    dialog.setWindowTitle(title)
    text = QPlainTextEdit("\n".join(lines), readOnly=True)
    buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Ok)
    column(*above, text, buttons, grow=(text,), on=dialog)
    buttons.accepted.connect(dialog.accept)
    dialog.resize(640, 380)
    return _open(dialog)


def confirm(parent: QWidget, question: str, yes: str, no: str, then: Callable[[], object]) -> None:
    box = QMessageBox(QMessageBox.Icon.Question, parent.windowTitle(), question, parent=parent)
    box.setTextFormat(Qt.TextFormat.PlainText)
    box.addButton(yes, QMessageBox.ButtonRole.AcceptRole).clicked.connect(lambda: then())
    box.setDefaultButton(box.addButton(no, QMessageBox.ButtonRole.RejectRole))
    _open(box)


def _ask_form(parent: QWidget, title: str, rows: dict[str, QWidget], verb: str, then: Callable[[], None]) -> QDialog:
    dialog = QDialog(parent)
    dialog.setWindowTitle(title)
    buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Cancel)
    buttons.addButton(verb, QDialogButtonBox.ButtonRole.AcceptRole)
    form = QFormLayout(dialog)
    for label, widget in rows.items():
        form.addRow(label, widget)
    form.addRow(buttons)
    buttons.accepted.connect(dialog.accept)
    buttons.rejected.connect(dialog.reject)
    dialog.accepted.connect(then)
    return _open(dialog)
