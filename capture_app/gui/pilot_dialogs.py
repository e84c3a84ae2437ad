"""Dialogs that guide the operator through a measurement: tuning, and the drift calibration."""

from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from PySide6.QtCore import Qt, QTimer
from PySide6.QtGui import QPixmap
from PySide6.QtWidgets import QDialog, QLabel, QProgressBar, QVBoxLayout, QWidget

from capture_app.calibration.drift import rig_calibration_path
from capture_app.gui import theme
from capture_app.gui.dialogs import ask_path
from capture_app.gui.fields import button, row
from capture_app.gui.pictures import pixmap
from capture_app.gui.theme import Text
from capture_app.preview.desk import Desk
from capture_app.storage.owned_output import OwnedOutput
from capture_app.storage.provenance import Provenance
from capture_app.tuning.board import Board
from capture_app.tuning.pilot import Pilot
from capture_app.tuning.sheet import contact_sheet
from capture_app.tuning.sweep import Sweep
from drivers.errors import UserError, explain


class PilotDialog(QDialog):
    """Until it starts, it shows the live picture, to aim by."""

    def __init__(self, parent: QWidget, desk: Desk, title: str, guidance: str, verb: str) -> None:
        super().__init__(parent)
        self.setWindowTitle(title)
        self.desk = desk
        self.pilot: Pilot | None = None
        self.picture = QLabel(alignment=Qt.AlignmentFlag.AlignCenter)
        self.picture.setMinimumSize(320, 180)
        self.message, self._bar = Text(wrap=True), QProgressBar(maximum=100)
        self.start = button("Start", self._start)
        self.use = button(verb, self._use)
        self.start.setDefault(True)
        self.buttons = row(spacer := QWidget(), self.start, self.use, button("Close", self.reject), grow=(spacer,))
        layout = QVBoxLayout(self)
        for widget in (Text(guidance, wrap=True), self.picture, self._bar, self.message, self.buttons):
            layout.addWidget(widget, stretch=widget is self.picture)
        self.shown: np.ndarray | None = None
        self._timer = QTimer(self, interval=100)
        self._timer.timeout.connect(self._refresh)
        self._timer.start()
        self.use.setEnabled(False)
        self.finished.connect(self._leave)
        desk.steering.set_focusing(False)

    def _new_pilot(self) -> Pilot:
        raise NotImplementedError

    def _result(self) -> tuple[np.ndarray | None, bool]:
        """Returns what the pilot has to show, and whether it can be used."""
        raise NotImplementedError

    def _use(self) -> None:
        raise NotImplementedError

    def _start(self) -> None:
        self.pilot, self._drawn = self._new_pilot(), (-1.0, False)
        self.desk.steering.fly(self.pilot)
        self._refresh()

    def _leave(self) -> None:
        self._timer.stop()
        if self.pilot:
            self.pilot.cancel()
        self.deleteLater()

    def _refresh(self) -> None:
        pilot, link, picture = self.pilot, self.desk.link, self.desk.snapshot.live
        done = not pilot or pilot.done  # Read once, because the pilot's own thread sets it.
        self.start.setEnabled(self.desk.steering.can_fly and done)
        if pilot:
            share = 1.0 if done else pilot.share
            if (share, done) == self._drawn:
                self.message.show_text((link and link.fault) or pilot.message)
                return
            self._drawn = share, done
            result, usable = self._result()
            picture = picture if result is None else result
            self.start.setText("Start again")
            self.use.setEnabled(usable and done)
            self.use.setDefault(usable and done)
            self._bar.setValue(round(100 * share))
            colour = theme.colours.text if not done else theme.colours.good if usable else theme.colours.bad
            self.message.show_text(pilot.message, colour)
        if picture is not None and picture is not self.shown:
            self.shown = picture
            self.picture.setPixmap(self._fitted(pixmap(picture)))

    def _fitted(self, image: QPixmap) -> QPixmap:
        return image.scaled(
            self.picture.size(), Qt.AspectRatioMode.KeepAspectRatio, Qt.TransformationMode.SmoothTransformation
        )


class TuneDialog(PilotDialog):
    pilot: Sweep | None

    def __init__(self, parent: QWidget, desk: Desk) -> None:
        guidance = "Aim at the scene and keep the camera still. The sweep of A_E and v_A takes about a minute."
        super().__init__(parent, desk, "Tune", guidance, "Use the best")
        self.resize(parent.width() - 80, parent.height() - 60)
        save = button("Save the sheet…", lambda: ask_path(self, "Save", self._save, "PNG (*.png)", desk.folder, "png"))
        self.buttons.layout().insertWidget(0, save)  # type: ignore[union-attr]

    def _save(self, path: Path) -> None:
        if self.shown is None:
            return
        try:
            with OwnedOutput.file(path).write(Provenance(), replace=True) as draft:  # The dialog has asked.
                if not pixmap(self.shown).save(str(draft.path), "PNG"):
                    raise UserError(f"Cannot write {path}.")
        except (UserError, OSError) as error:
            self.message.show_text(explain(error), theme.colours.bad)

    def _new_pilot(self) -> Pilot:
        return Sweep(self.desk.send)

    def _result(self) -> tuple[np.ndarray | None, bool]:
        trials, best = (list(self.pilot.trials), self.pilot.best) if self.pilot else ([], None)
        return contact_sheet(trials, best) if trials else None, best is not None

    def _use(self) -> None:
        if self.pilot and self.pilot.best and self.desk.link and self.desk.link.status:
            aperture, speed, dwell, bias = self.pilot.best.setting
            settings = self.desk.link.status.camera.settings
            self.desk.steering.adjust(aperture=aperture, speed=speed, dwell=dwell)
            self.desk.configure_camera(replace(settings, biases=settings.biases | {"bias_diff_on": bias}))
            self.accept()


class DriftDialog(PilotDialog):
    pilot: Board | None

    def __init__(self, parent: QWidget, desk: Desk) -> None:
        schedule = desk.settings.schedule
        guidance = (
            f"This is for A_E {schedule.aperture:g} and v_A {schedule.speed:g}, so tune first.\n"
            "1. Fill the view with an evenly lit white board, out of focus.\n"
            "2. Press Start, and keep still for eight openings."
        )
        super().__init__(parent, desk, "Drift calibration", guidance, "Save and use")
        self.resize(640, 560)
        self._rig = desk.choice
        if desk.link and desk.link.status and desk.link.status.camera.simulated:
            board = replace(desk.choice, simulation=replace(desk.choice.simulation, scene="white"))
            self.board = button("Show the simulator a board", lambda: desk.show_rig(board))
            self.buttons.layout().insertWidget(0, self.board)  # type: ignore[union-attr]

    def _new_pilot(self) -> Pilot:
        return Board(self.desk.send, self.desk.link.calibration if self.desk.link else None)

    def _result(self) -> tuple[np.ndarray | None, bool]:
        if not (self.pilot and self.pilot.calibration):
            return None, False
        matrix = np.array(self.pilot.calibration.matrix)
        reach = max(float(np.abs(matrix).max()), 1e-6)
        grey = cv2.resize((127.5 * (1 + matrix / reach)).astype(np.uint8), None, fx=20, fy=20)
        self.pilot.message = f"{self.pilot.calibration}\nBright is up to {reach:.1%} late, and dark as much early."
        return cv2.applyColorMap(grey, cv2.COLORMAP_CIVIDIS)[..., ::-1], True

    def _use(self) -> None:
        if self.pilot and self.pilot.calibration and self.desk.link and (status := self.desk.link.status):
            try:
                self.pilot.calibration.save(rig_calibration_path(status.camera, status.lens))
            except OSError as error:
                self.message.show_text(explain(error), theme.colours.bad)
            else:
                self.accept()

    def _leave(self) -> None:
        super()._leave()
        if self.result() == QDialog.DialogCode.Accepted or self.desk.choice != self._rig:
            self.desk.show_rig(self._rig)
