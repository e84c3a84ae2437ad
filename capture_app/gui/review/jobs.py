"""Long work, done by the command line in a process of its own, one job after the other."""

import os
import re
import sys
from collections import deque
from pathlib import Path

from PySide6.QtCore import QProcess, QProcessEnvironment, QTemporaryDir, QTimer
from PySide6.QtWidgets import QHBoxLayout, QProgressBar, QWidget

import capture_app
from capture_app.common.logs import VERBOSE
from capture_app.common.progress import PLAIN_PROGRESS, WARNING
from capture_app.gui.widgets import theme
from capture_app.gui.widgets.dialogs import show_lines
from capture_app.gui.widgets.fields import button
from capture_app.gui.widgets.theme import Text

_TIMEOUT_MS = 5000


class JobQueue(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self._waiting: deque[tuple[str, list[str]]] = deque()
        self._title, self._last_line, self._cancelled = "", "", False
        self._failures: list[str] = []
        self._warnings: list[str] = []
        self._process = QProcess(self)
        environment = QProcessEnvironment.systemEnvironment()
        paths = [str(Path(capture_app.__file__).parents[1]), *filter(None, [os.environ.get("PYTHONPATH")])]
        self._scratch = QTemporaryDir()
        self._cancel_file = Path(self._scratch.filePath("cancel"))
        variables = {"PYTHONPATH": os.pathsep.join(paths), PLAIN_PROGRESS: str(self._cancel_file), "PYTHONUTF8": "1"}
        for name, value in variables.items():
            environment.insert(name, value)
        environment.remove(VERBOSE)  # A job's last line is its result.
        self._process.setProcessEnvironment(environment)
        self._process.setProcessChannelMode(QProcess.ProcessChannelMode.MergedChannels)
        self._process.readyRead.connect(self._read)
        self._process.finished.connect(self._finished)
        self._process.errorOccurred.connect(self._failed)
        self._killer = QTimer(self, singleShot=True, interval=_TIMEOUT_MS)
        self._killer.timeout.connect(self._process.kill)
        self.message, self.bar = Text(wrap=True), QProgressBar(maximum=100)
        self.cancel_button = button("Cancel", self.cancel)
        self.details = button("All messages…", lambda: show_lines(self, "Messages", self._failures + self._warnings))
        layout = QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        for widget, stretch in ((self.message, 3), (self.bar, 1), (self.cancel_button, 0), (self.details, 0)):
            layout.addWidget(widget, stretch)
        self._show_busy()

    @property
    def busy(self) -> bool:
        return self._process.state() is not QProcess.ProcessState.NotRunning

    def add(self, title: str, *arguments: str | Path) -> None:
        self._waiting.append((title, list(map(str, arguments))))
        if not self.busy:
            self._failures, self._warnings = [], []
            self._start_next()

    def cancel(self) -> None:
        """The command clears up after itself."""
        self._waiting.clear()
        if self.busy:
            self._cancelled = True
            self._cancel_file.touch() if sys.platform == "win32" else self._process.terminate()
            self._killer.start()

    def finish(self) -> None:
        self.cancel()
        if self.busy and not self._process.waitForFinished(_TIMEOUT_MS):
            self._process.kill()
            self._process.waitForFinished()
        self._scratch.remove()

    def _start_next(self) -> None:
        self._title, arguments = self._waiting.popleft()
        self._last_line, self._cancelled = "", False
        self._cancel_file.unlink(missing_ok=True)
        self.bar.setValue(0)
        self.message.show_text(f"{self._title}…", theme.colours.text)
        self._process.start(sys.executable, ["-P", "-m", "capture_app", *arguments])
        self._show_busy()

    def _read(self) -> None:
        while self._process.canReadLine():
            line = self._process.readLine().toStdString().strip()
            if share := re.fullmatch(r"([0-9]+)%", line):
                self.bar.setValue(int(share[1]))
            elif line.startswith(WARNING):
                self._warnings.append(f"{self._title}: {line.removeprefix(WARNING)}")
            elif line:
                self._last_line = line

    def _failed(self, error: QProcess.ProcessError) -> None:
        if error is QProcess.ProcessError.FailedToStart:  # No `finished` follows this one.
            self._last_line = self._process.errorString()
            self._finished(1, QProcess.ExitStatus.CrashExit)

    def _finished(self, code: int, status: QProcess.ExitStatus) -> None:
        self._killer.stop()
        self._read()
        if self._cancelled or code or status is QProcess.ExitStatus.CrashExit:
            self._failures.append(
                f"✗ {self._title}: {'cancelled.' if self._cancelled else self._last_line or 'it crashed.'}"
            )
        if self._waiting:
            self._start_next()
        elif self._failures:
            self.message.show_text("\n".join(self._failures[-3:]), theme.colours.bad)
        elif self._warnings:
            more = [f"And {len(self._warnings) - 2} more warnings."] * (len(self._warnings) > 3)
            lines = [self._last_line, *self._warnings[: 3 - len(more)], *more]
            self.message.show_text("\n".join(lines), theme.colours.warning)
        else:
            self.message.show_text(f"✓ {self._last_line}", theme.colours.good)
        self._show_busy()

    def _show_busy(self) -> None:
        for widget in (self.bar, self.cancel_button):
            widget.setVisible(self.busy)
        self.details.setVisible(not self.busy and len(self._failures + self._warnings) > 1)
