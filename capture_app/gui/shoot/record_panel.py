"""The Record button, and what the next take will be called."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import QSignalBlocker, Qt, Signal
from PySide6.QtWidgets import QCheckBox, QFormLayout, QWidget

from capture_app.core.capture_core import CaptureCore
from capture_app.gui.widgets import theme
from capture_app.gui.widgets.fields import NumberField, TextField, button, row
from capture_app.gui.widgets.theme import Text
from capture_app.schema.labels import split_tags
from capture_app.schema.settings import MAX_START_DELAY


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
        self.delay = NumberField(0, MAX_START_DELAY, 1, 0, " s", "From pressing Record to the start")
        self.delay.setSpecialValueText("None")
        self.delay.setValue(core.settings.start_delay)
        self.delay.valueChanged.connect(partial(setattr, core.settings, "start_delay"))
        self.until_good = self._switch("Good ones", "until_good", "Go on until so many good cycles are in")
        self.sounds = self._switch("Sounds", "sounds", "For the start, a bad cycle and the verdict")
        self.scene, self.tags, self.notes = TextField("Names the takes"), TextField("With commas between"), TextField()
        self._texts = {"scene": self.scene, "tags": self.tags, "notes": self.notes}
        for name, field in self._texts.items():
            field.entered.connect(partial(self._label, name))
        self._labelled: Path | None = None  # The take that the fields are of. None is the next one.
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
        for name, field in self._texts.items():
            self._form.addRow(name.capitalize(), field)
        self._form.addRow("Cycles", row(self.cycles, self.until_good, grow=(self.cycles,)))
        self._form.addRow("Delay", row(self.delay, self.sounds, grow=(self.delay,)))
        self.sounds.setMinimumWidth(self.until_good.sizeHint().width())

    def refresh(self) -> None:
        link = self._core.link
        take = link.take if link else None
        waiting = self._core.recording.countdown is not None
        recording = take is not None or waiting
        self.button.setEnabled(
            recording or bool(link and link.status and not link.fault and not self._core.scheduling.occupied)
        )
        if recording != self._recording:
            self._recording = recording
            colours = "background: #c62828; color: white;" * recording
            self.button.setStyleSheet(f"QPushButton {{ font-size: 17px; font-weight: bold; {colours} }}")
            self.cycles.setReadOnly(recording)
            self.until_good.setEnabled(not recording)
        stop = "■ Call it off (R)" if waiting else "■ Stop now (R)" if take and take.stopping else "■ Stop (R)"
        self.button.setText(stop if recording else "● Record (R)")
        if not any(field.isModified() for field in self._texts.values()):  # A note may outlast its take.
            self._labelled = take.folder if take else None
        self._show_next()

    def commit(self) -> None:
        """Before a take: applies what is typed but not yet entered, and gives the keys back."""
        if self._recording:
            return
        self.cycles.interpretText()
        self.delay.interpretText()
        for field in self._texts.values():
            field.commit()
            field.clearFocus()

    def _switch(self, title: str, setting: str, tip: str) -> QCheckBox:
        box = QCheckBox(title)
        box.setToolTip(tip)
        box.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        box.setChecked(getattr(self._core.settings, setting))
        box.toggled.connect(partial(setattr, self._core.settings, setting))
        return box

    def _label(self, name: str, text: str) -> None:
        settings, value = self._core.settings, split_tags(text) if name == "tags" else text.strip()
        if self._labelled:
            self._core.labels.set_field([self._labelled], name, value)
        else:
            settings.labels = settings.labels.model_copy(update={name: value})

    def _show_next(self) -> None:
        settings, shot_progress = self._core.settings, self._core.shot_progress
        labels = self._core.library.shown_labels(self._labelled) if self._labelled else settings.labels
        for field, text in (
            (self.scene, labels.scene),
            (self.tags, ", ".join(labels.tags)),
            (self.notes, labels.notes),
        ):
            field.show_text(text)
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
