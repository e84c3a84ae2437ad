"""Dialogs. They call back instead of waiting, so the preview goes on behind them."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from PySide6.QtWidgets import QComboBox, QDialog, QDialogButtonBox, QFileDialog, QFormLayout, QLineEdit, QWidget

from capture_app.capture.rig import RigChoice
from capture_app.gui.fields import NumberField

_CAMERAS = {
    None: "Whichever is attached",
    "metavision": "Metavision",
    "neuromorphic": "neuromorphic-drivers",
    "sim": "Simulated",
}
_LENSES = {None: "The camera's usual one", "lensconnect": "LensConnect", "grbl": "Grbl", "manual": "Manual iris"}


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
    dialog.finished.connect(dialog.deleteLater)
    dialog.open()


def ask_rig(parent: QWidget, choice: RigChoice, then: Callable[[RigChoice], object]) -> QDialog:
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
    buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Cancel)
    buttons.addButton("Connect", QDialogButtonBox.ButtonRole.AcceptRole)

    dialog = QDialog(parent)
    dialog.setWindowTitle("Choose the rig")
    form = QFormLayout(dialog)
    labels = ("Camera", "Lens", "Camera serial", "Lens serial", "Grbl port", "Grbl travel", "Read pause", "Warn above")
    for label, widget in zip(labels, (camera, lens, *texts.values(), *numbers.values()), strict=True):
        form.addRow(label, widget)
    form.addRow(buttons)

    def connect() -> None:
        kinds = {"camera": list(_CAMERAS)[camera.currentIndex()], "lens": list(_LENSES)[lens.currentIndex()]}
        typed = {name: field.text().strip() or None for name, field in texts.items()}
        then(replace(choice, **kinds, **typed, **{name: field.value() for name, field in numbers.items()}))  # type: ignore[arg-type]

    buttons.accepted.connect(dialog.accept)
    buttons.rejected.connect(dialog.reject)
    dialog.accepted.connect(connect)
    dialog.finished.connect(dialog.deleteLater)
    dialog.open()
    return dialog
