"""Runs the window until it is closed."""

import os
import signal
from contextlib import closing, suppress

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QApplication

from capture_app.capture.rig import RigChoice
from capture_app.gui.jobs import Jobs
from capture_app.gui.theme import apply_theme
from capture_app.gui.window import Window
from capture_app.preview.desk import Desk
from capture_app.settings import Settings, settings_path
from capture_app.sources import Source

_SAVE_EVERY_MS = 3000


class Shell:
    """Holds what outlives a window: another theme takes a new one."""

    def __init__(self, app: QApplication, desk: Desk, notice: str = "") -> None:
        self._app, self._desk = app, desk
        apply_theme(app, desk.settings.theme)
        self._jobs = Jobs()
        self._saved = desk.settings.model_copy(deep=True)
        self._timer = QTimer(interval=_SAVE_EVERY_MS)
        self._timer.timeout.connect(self._save_changes)
        self._timer.start()
        self._show(notice)

    def close(self) -> None:
        self._timer.stop()
        self.window.close_without_asking()
        self._jobs.finish()

    def _show(self, notice: str = "") -> None:
        self.window = Window(self._desk, self._jobs, notice)
        self.window.restyle_requested.connect(self._restyle)
        self.window.show()
        self.window.activateWindow()

    def _restyle(self) -> None:
        old, settings = self.window, self._desk.settings
        settings.theme = "light" if settings.theme == "dark" else "dark"
        self._app.setQuitOnLastWindowClosed(False)
        old.close_without_asking()
        apply_theme(self._app, settings.theme)
        self._show()
        self._app.setQuitOnLastWindowClosed(True)
        old.deleteLater()

    def _save_changes(self) -> None:
        """A flat battery should cost no presets, nor the way back to the takes."""
        if self._desk.settings != self._saved:
            self._saved = self._desk.settings.model_copy(deep=True)
            with suppress(OSError):  # It is reported at the end.
                self._saved.save(settings_path())


def run_window(settings: Settings, choice: RigChoice, model: str, source: Source | None, notice: str) -> None:
    os.environ.pop("QT_QPA_PLATFORM_PLUGIN_PATH", None)  # OpenCV's full build points it at a Qt of its own.
    app = QApplication(["AE2VID Capture"])
    with closing(Desk(settings, choice, model)) as desk:
        if source:
            desk.show_recording(source)
        else:
            desk.show_rig()
        with closing(Shell(app, desk, notice)):
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, lambda *_: app.exit())
            app.exec()
    settings.save(settings_path())
