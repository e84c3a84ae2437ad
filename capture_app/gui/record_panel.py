"""The Record button, and what became of the last take."""

from pathlib import Path

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QFormLayout, QGroupBox, QPushButton

from capture_app.capture.status import TakeStatus
from capture_app.gui import theme
from capture_app.gui.fields import NumberField
from capture_app.gui.theme import Text


class RecordPanel(QGroupBox):
    pressed = Signal()
    replay_requested = Signal(Path)

    def __init__(self, cycles: int) -> None:
        super().__init__("Take")
        self.button = QPushButton()
        self.button.setMinimumHeight(52)
        self.button.clicked.connect(self.pressed)
        self.cycles = NumberField(0, 9999, 1, 0, tip="Whole cycles in a take")
        self.cycles.setSpecialValueText("Until stopped")
        self.cycles.setValue(cycles)
        self.report = Text(wrap=True)
        self.replay = QPushButton("Replay this take")
        self.replay.clicked.connect(self._request_replay)
        self._last: TakeStatus | None = None
        self._refusal = ""
        self._recording: bool | None = None

        form = QFormLayout(self)
        form.addRow(self.button)
        form.addRow("Cycles", self.cycles)
        form.addRow(self.report)
        form.addRow(self.replay)

    def _request_replay(self) -> None:
        if self._last:
            self.replay_requested.emit(self._last.folder)

    def refuse(self, reason: str) -> None:
        self._refusal = reason

    def refresh(self, ready: bool, latest: TakeStatus | None, lost: bool) -> None:
        self._last = take = latest or self._last
        recording = bool(latest and latest.recording and not lost)
        self.button.setEnabled(ready or recording)
        self.cycles.setEnabled(not recording)
        self.replay.setVisible(bool(take) and not recording)
        if recording != self._recording:
            self._recording = recording
            colour = "#c62828" if recording else "#3b4252"
            self.button.setStyleSheet(f"QPushButton {{ font-size: 17px; font-weight: bold; background: {colour}; }}")
        stop = "■ Stop now (R)" if take and take.stopping else "■ Stop (R)"
        self.button.setText(stop if recording else "● Record (R)")
        if self._refusal:
            self.report.show_text(self._refusal, theme.BAD)
        elif take and recording:
            wanted = f" of {take.cycles_wanted}" if take.cycles_wanted else ""
            state = "Ending on one more opening" if take.stopping else "Recording"
            self.report.show_text(
                f"{state}. Cycles: {take.cycles}{wanted}, {take.written_bytes / 1e6:.0f} MB", theme.TEXT
            )
        elif take and take.verdict:
            colour = theme.BAD if not take.verdict.good else theme.WARNING if take.verdict.warnings else theme.GOOD
            self.report.show_text(f"{take.folder.name}\n{take.verdict}", colour)
        elif take and lost:
            self.report.show_text(f"{take.folder.name}\nCapture ended before this take was checked.", theme.BAD)
        elif take:
            self.report.show_text(f"{take.folder.name}\n{'Checking…' if latest else 'Saved.'}", theme.FAINT)
