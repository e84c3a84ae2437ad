"""Dialogs that guide the operator through a measurement: tuning, and the drift calibration."""

from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from PySide6.QtCore import Qt, QTimer
from PySide6.QtGui import QPixmap
from PySide6.QtWidgets import QDialog, QLabel, QProgressBar, QVBoxLayout, QWidget

from capture_app.core.capture_core import CaptureCore
from capture_app.gui.widgets import theme
from capture_app.gui.widgets.dialogs import ask_path
from capture_app.gui.widgets.fields import button, row
from capture_app.gui.widgets.pictures import pixmap
from capture_app.gui.widgets.theme import Text
from capture_app.schema.provenance import Provenance
from capture_app.storage.calibrations import rig_calibration_path
from capture_app.storage.owned_output import OwnedOutput
from capture_app.tuning.contact_sheet import contact_sheet
from capture_app.tuning.controller import ScheduleController
from capture_app.tuning.drift_measurement import DriftMeasurement
from capture_app.tuning.sweep import Sweep
from drivers.errors import UserError, explain


class MeasurementDialog(QDialog):
    """Until it starts, it shows the live picture, to aim by."""

    def __init__(self, parent: QWidget, core: CaptureCore, title: str, guidance: str, verb: str) -> None:
        super().__init__(parent)
        self.setWindowTitle(title)
        self.core = core
        self.controller: ScheduleController | None = None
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
        core.scheduling.set_focusing(False)

    def _new_controller(self) -> ScheduleController:
        raise NotImplementedError

    def _result(self) -> tuple[np.ndarray | None, bool]:
        """Returns what the controller has to show, and whether it can be used."""
        raise NotImplementedError

    def _use(self) -> None:
        raise NotImplementedError

    def _start(self) -> None:
        self.controller, self._drawn = self._new_controller(), (-1.0, False)
        self.core.scheduling.run_controller(self.controller)
        self._refresh()

    def _leave(self) -> None:
        self._timer.stop()
        if self.controller:
            self.controller.cancel()
        self.deleteLater()

    def _refresh(self) -> None:
        controller, link, picture = self.controller, self.core.link, self.core.snapshot.live
        done = not controller or controller.done  # Read once, because the controller's own thread sets it.
        self.start.setEnabled(self.core.scheduling.can_control and done)
        if controller:
            share = 1.0 if done else controller.share
            if (share, done) == self._drawn:
                self.message.show_text((link and link.fault) or controller.message)
                return
            self._drawn = share, done
            result, usable = self._result()
            picture = picture if result is None else result
            self.start.setText("Start again")
            self.use.setEnabled(usable and done)
            self.use.setDefault(usable and done)
            self._bar.setValue(round(100 * share))
            colour = theme.colours.text if not done else theme.colours.good if usable else theme.colours.bad
            self.message.show_text(controller.message, colour)
        if picture is not None and picture is not self.shown:
            self.shown = picture
            self.picture.setPixmap(self._fitted(pixmap(picture)))

    def _fitted(self, image: QPixmap) -> QPixmap:
        return image.scaled(
            self.picture.size(), Qt.AspectRatioMode.KeepAspectRatio, Qt.TransformationMode.SmoothTransformation
        )


class TuneDialog(MeasurementDialog):
    controller: Sweep | None

    def __init__(self, parent: QWidget, core: CaptureCore) -> None:
        guidance = "Aim at the scene and keep the camera still. The sweep of A_E and v_A takes about a minute."
        super().__init__(parent, core, "Tune", guidance, "Use the best")
        self.resize(parent.width() - 80, parent.height() - 60)
        save = button("Save the sheet…", lambda: ask_path(self, "Save", self._save, "PNG (*.png)", core.folder, "png"))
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

    def _new_controller(self) -> ScheduleController:
        return Sweep(self.core.send)

    def _result(self) -> tuple[np.ndarray | None, bool]:
        trials, best = (list(self.controller.trials), self.controller.best) if self.controller else ([], None)
        return contact_sheet(trials, best) if trials else None, best is not None

    def _use(self) -> None:
        if self.controller and self.controller.best and self.core.link and self.core.link.status:
            aperture, speed, dwell, bias = self.controller.best.setting
            settings = self.core.link.status.camera.settings
            self.core.scheduling.adjust(aperture=aperture, speed=speed, dwell=dwell)
            self.core.configure_camera(replace(settings, biases=settings.biases | {"bias_diff_on": bias}))
            self.accept()


class DriftDialog(MeasurementDialog):
    controller: DriftMeasurement | None

    def __init__(self, parent: QWidget, core: CaptureCore) -> None:
        schedule = core.settings.schedule
        guidance = (
            f"This is for A_E {schedule.aperture:g} and v_A {schedule.speed:g}, so tune first.\n"
            "1. Fill the view with an evenly lit white board, out of focus.\n"
            "2. Press Start, and keep still for eight openings."
        )
        super().__init__(parent, core, "Drift calibration", guidance, "Save and use")
        self.resize(640, 560)
        self._rig = core.choice
        if core.link and core.link.status and core.link.status.camera.simulated:
            board = replace(core.choice, simulation=replace(core.choice.simulation, scene="white"))
            self.board = button("Show the simulator a board", lambda: core.show_rig(board))
            self.buttons.layout().insertWidget(0, self.board)  # type: ignore[union-attr]

    def _new_controller(self) -> ScheduleController:
        return DriftMeasurement(self.core.send, self.core.link.calibration if self.core.link else None)

    def _result(self) -> tuple[np.ndarray | None, bool]:
        if not (self.controller and self.controller.calibration):
            return None, False
        matrix = np.array(self.controller.calibration.matrix)
        reach = max(float(np.abs(matrix).max()), 1e-6)
        grey = cv2.resize((127.5 * (1 + matrix / reach)).astype(np.uint8), None, fx=20, fy=20)
        self.controller.message = (
            f"{self.controller.calibration}\nBright is up to {reach:.1%} late, and dark as much early."
        )
        return cv2.applyColorMap(grey, cv2.COLORMAP_CIVIDIS)[..., ::-1], True

    def _use(self) -> None:
        if self.controller and self.controller.calibration and self.core.link and (status := self.core.link.status):
            try:
                self.controller.calibration.save(rig_calibration_path(status.camera, status.lens))
            except OSError as error:
                self.message.show_text(explain(error), theme.colours.bad)
            else:
                self.accept()

    def _leave(self) -> None:
        super()._leave()
        if self.result() == QDialog.DialogCode.Accepted or self.core.choice != self._rig:
            self.core.show_rig(self._rig)
