"""Runs the window until it is closed."""

import signal

from PySide6.QtWidgets import QApplication

from capture_app.capture.rig import RigChoice
from capture_app.gui.theme import apply_theme
from capture_app.gui.window import Window
from capture_app.preview.desk import Desk
from capture_app.settings import Settings, settings_path
from capture_app.sources import Source


def run_window(settings: Settings, choice: RigChoice, model: str, source: Source | None, notice: str) -> None:
    app = QApplication(["AE2VID Capture"])
    apply_theme(app)
    desk = Desk(settings, choice, model)
    try:
        if source:
            desk.show_recording(source)
        else:
            desk.show_rig()
        window = Window(desk, notice)
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: window.close())
        window.show()
        window.activateWindow()
        app.exec()
    finally:
        desk.close()
    settings.save(settings_path())
