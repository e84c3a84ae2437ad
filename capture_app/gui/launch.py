"""Runs the window until it is closed."""

import gc
import os
from contextlib import closing, suppress
from itertools import count

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QApplication

from capture_app.common.terminal import handle_signals
from capture_app.core.capture_core import CaptureCore
from capture_app.gui.menus import build_menus
from capture_app.gui.review.jobs import JobQueue
from capture_app.gui.widgets.theme import apply_theme
from capture_app.gui.window import MainWindow
from capture_app.schema.settings import RigConfig, Settings
from capture_app.storage.settings import save_settings
from capture_app.storage.source import Source
from drivers.errors import FormatError

_SAVE_EVERY_MS, _COLLECT_EVERY_MS = 3000, 500
_COLLECT_ALL_EVERY = 120  # Times. That stops the picture for 0.2 s, so it waits for a take's end.


class WindowHost:
    """Holds what outlives a window: another theme takes a new one."""

    def __init__(self, app: QApplication, core: CaptureCore, notice: str = "") -> None:
        gc.disable()  # On another thread, a collection would destroy Qt's objects there, which can freeze the window.
        self._app, self._core, self._collections = app, core, count(1)
        self._collector = QTimer(interval=_COLLECT_EVERY_MS)
        self._collector.timeout.connect(self._collect_garbage)
        self._collector.start()
        apply_theme(app, core.settings.theme)
        self._jobs = JobQueue()
        self._saved = core.settings.model_copy(deep=True)
        self._timer = QTimer(interval=_SAVE_EVERY_MS)
        self._timer.timeout.connect(self._save_changes)
        self._timer.start()
        self._show(notice)

    def close(self) -> None:
        self._timer.stop()
        self._collector.stop()
        self.window.close_without_asking()
        self._jobs.finish()

    def save(self) -> None:
        save_settings(self._core.settings, self._saved)
        self._saved = self._core.settings.model_copy(deep=True)

    def _show(self, notice: str = "") -> None:
        self.window = MainWindow(self._core, self._jobs, notice)
        build_menus(self.window)
        self.window.restyle_requested.connect(self._restyle)
        self.window.show()
        self.window.activateWindow()

    def _restyle(self) -> None:
        old, settings = self.window, self._core.settings
        settings.theme = "light" if settings.theme == "dark" else "dark"
        self._app.setQuitOnLastWindowClosed(False)
        old.close_without_asking()
        apply_theme(self._app, settings.theme)
        self._show()
        self._app.setQuitOnLastWindowClosed(True)
        old.deleteLater()

    def _collect_garbage(self) -> None:
        gc.collect(1 if next(self._collections) % _COLLECT_ALL_EVERY or self._core.shooting else 2)

    def _save_changes(self) -> None:
        """A flat battery should cost no presets, nor the way back to the takes."""
        if self._core.settings != self._saved:
            with suppress(OSError, FormatError):  # It is reported at the end.
                self.save()


def run_window(settings: Settings, choice: RigConfig, model: str, source: Source | None, notice: str) -> None:
    os.environ.pop("QT_QPA_PLATFORM_PLUGIN_PATH", None)  # OpenCV's full build points it at a Qt of its own.
    app = QApplication(["AE2VID Capture"])
    with closing(CaptureCore(settings, choice, model)) as core:
        if source:
            core.show_recording(source)
        else:
            core.show_rig()
        with closing(WindowHost(app, core, notice)) as host:
            handle_signals(lambda *_: app.exit(), "SIGINT", "SIGTERM")
            app.exec()
    host.save()
