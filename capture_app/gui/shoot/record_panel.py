"""The Record button, and what the next take will be called."""

from PySide6.QtCore import QSignalBlocker, Signal
from PySide6.QtWidgets import QFormLayout, QWidget

from capture_app.core.capture_core import CaptureCore
from capture_app.gui.widgets import theme
from capture_app.gui.widgets.fields import NumberField, TextField, button, row
from capture_app.gui.widgets.theme import Text
from capture_app.schema.labels import split_tags


class RecordPanel(QWidget):
    pressed = Signal()

    def __init__(self, core: CaptureCore) -> None:
        super().__init__()
        self._core = core
        self.button = button("", self.pressed.emit)
        self.button.setMinimumHeight(46)
        self.cycles = NumberField(0, 9999, 1, 0, tip="Whole cycles in a take")
        self.cycles.setSpecialValueText("Until stopped")
        self.cycles.valueChanged.connect(lambda value: setattr(core.settings, "cycles", round(value)))
        self.scene, self.tags, self.notes = TextField("Names the takes"), TextField("With commas between"), TextField()
        for field in (self.scene, self.tags, self.notes):
            field.textEdited.connect(self._label)
        self.shot, self.unread = Text(wrap=True), Text(wrap=True)
        back, onward = (
            button("◀", lambda: core.shot_progress.skip(-1), "B"),
            button("▶", lambda: core.shot_progress.skip(1), "N"),
        )
        self._shot_row = row(self.shot, back, onward, grow=(self.shot,))
        for arrow in (back, onward):
            arrow.setFixedWidth(28)
        self._recording: bool | None = None

        self._form = QFormLayout(self, verticalSpacing=4)
        self._form.setContentsMargins(0, 0, 0, 0)
        for widget in (self.button, self._shot_row, self.unread):
            self._form.addRow(widget)
        self._fields = {"Scene": self.scene, "Tags": self.tags, "Notes": self.notes, "Cycles": self.cycles}
        for label, widget in self._fields.items():
            self._form.addRow(label, widget)

    def refresh(self) -> None:
        link = self._core.link
        take = link.take if link else None
        recording = take is not None
        self.button.setEnabled(
            recording or bool(link and link.status and not link.fault and not self._core.scheduling.occupied)
        )
        if recording != self._recording:
            self._recording = recording
            colours = "background: #c62828; color: white;" * recording
            self.button.setStyleSheet(f"QPushButton {{ font-size: 17px; font-weight: bold; {colours} }}")
            for field in self._fields.values():
                field.setEnabled(not recording)
        stop = "■ Stop now (R)" if take and take.stopping else "■ Stop (R)"
        self.button.setText(stop if recording else "● Record (R)")
        self._show_next()

    def _label(self) -> None:
        settings = self._core.settings
        typed = {"scene": self.scene.text().strip(), "tags": split_tags(self.tags.text()), "notes": self.notes.text()}
        settings.labels = settings.labels.model_copy(update=typed)

    def _show_next(self) -> None:
        settings, shot_progress = self._core.settings, self._core.shot_progress
        self.scene.show_text(settings.labels.scene)
        self.tags.show_text(", ".join(settings.labels.tags))
        self.notes.show_text(settings.labels.notes)
        if self.cycles.value() != settings.cycles:
            with QSignalBlocker(self.cycles):
                self.cycles.setValue(settings.cycles)
        self._form.setRowVisible(self._shot_row, bool(shot_progress.left))
        if shot_progress.left:
            left = shot_progress.left[shot_progress.index]
            state = (
                f"{left} take{'s' * (left > 1)} to go"
                if left
                else "done"
                if any(shot_progress.left)
                else "all are done"
            )
            self.shot.show_text(f"Shot {shot_progress.index + 1} of {len(shot_progress.shots)}: {state}")
        self.unread.show_text(shot_progress.shot_list.warning if shot_progress.shot_list else "", theme.colours.warning)
        self._form.setRowVisible(self.unread, bool(self.unread.text()))
