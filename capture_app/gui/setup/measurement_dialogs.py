"""Dialogs that guide the operator through a measurement: tuning, the drift calibration and autofocus."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QDialog, QProgressBar, QVBoxLayout, QWidget

from capture_app.core.capture_core import CaptureCore
from capture_app.core.measurement_results import store_drift, use_setting
from capture_app.core.setup_steps import Focus
from capture_app.gui.setup.region_picker import RegionPicker
from capture_app.gui.widgets import theme
from capture_app.gui.widgets.dialogs import ask_path
from capture_app.gui.widgets.fields import button, row
from capture_app.gui.widgets.pictures import pixmap
from capture_app.gui.widgets.theme import Text
from capture_app.schema.provenance import Provenance
from capture_app.storage.owned_output import OwnedOutput
from capture_app.tuning.autofocus import Autofocus
from capture_app.tuning.contact_sheet import contact_sheet, drift_picture
from capture_app.tuning.controller import ScheduleController
from capture_app.tuning.drift_measurement import DriftMeasurement
from capture_app.tuning.sweep import Sweep
from drivers.errors import UserError, explain


class MeasurementDialog(QDialog):
    """Until it starts, it shows the live picture, to aim by."""

    PICKS_REGION = False

    def __init__(self, parent: QWidget, core: CaptureCore, title: str, guidance: str, verb: str) -> None:
        super().__init__(parent)
        self.setWindowTitle(title)
        self.core = core
        self.controller: ScheduleController | None = None
        self.picture = RegionPicker()
        self.message, self._bar = Text(wrap=True), QProgressBar(maximum=100)
        self.start = button("Start", self._start)
        self.use = button(verb, self._use)
        self.start.setDefault(True)
        self.buttons = row(spacer := QWidget(), self.start, self.use, button("Close", self.reject), grow=(spacer,))
        layout = QVBoxLayout(self)
        for widget in (Text(guidance, wrap=True), self.picture, self._bar, self.message, self.buttons):
            layout.addWidget(widget, stretch=widget is self.picture)
        self.shown: np.ndarray | None = None
        self._outcome: tuple[np.ndarray | None, bool] = None, False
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
            if (share, done) != self._drawn:
                self._drawn, self._outcome = (share, done), self._result()
            result, usable = self._outcome
            picture = picture if result is None else result
            self.start.setText("Start again")
            self.use.setEnabled(usable and done)
            self.use.setDefault(usable and done)
            self._bar.setValue(round(100 * share))
            colour = theme.colours.text if not done else theme.colours.good if usable else theme.colours.bad
            self.message.show_text((link and link.fault) or controller.message, colour)
        if picture is not None and picture is not self.shown:
            self.shown = picture
            self.picture.show_picture(
                picture, self.PICKS_REGION, self.core.snapshot.size if self.PICKS_REGION else None
            )


class TuneDialog(MeasurementDialog):
    controller: Sweep | None

    def __init__(self, parent: QWidget, core: CaptureCore) -> None:
        guidance = (
            "Aim at the scene, and keep the camera still for the sweep of A_E and v_A, which takes about a minute. "
            "Then τ is chosen from three longer holds: in those, let things move as they will in a take."
        )
        super().__init__(parent, core, "Tune", guidance, "Use the best")
        self.resize(parent.width() - 80, parent.height() - 60)
        save = button("Save the sheet…", lambda: ask_path(self, "Save", self._save, "PNG (*.png)", core.folder, "png"))
        self.buttons.layout().insertWidget(0, save)  # type: ignore[union-attr]

    def _save(self, path: Path) -> None:
        if self.shown is None:
            return
        try:
            with OwnedOutput(path).write(Provenance(), replace=True) as draft:  # The dialog has asked.
                if not pixmap(self.shown).save(str(draft.path), "PNG"):
                    raise UserError(f"Cannot write {path}.")
        except (UserError, OSError) as error:
            self.message.show_text(explain(error), theme.colours.bad)

    def _new_controller(self) -> ScheduleController:
        return Sweep(self.core.send, self.core.settings.limits.period)

    def _result(self) -> tuple[np.ndarray | None, bool]:
        trials, best = (list(self.controller.trials), self.controller.best) if self.controller else ([], None)
        return contact_sheet(trials, best) if trials else None, best is not None

    def _use(self) -> None:
        if self.controller and self.controller.best:
            use_setting(self.core, self.controller.best.setting, self.controller.period)
            self.accept()


class DriftDialog(MeasurementDialog):
    controller: DriftMeasurement | None

    def __init__(self, parent: QWidget, core: CaptureCore) -> None:
        schedule = core.settings.schedule
        guidance = (
            f"This is for A_E {schedule.aperture:g} and v_A {schedule.speed:g}, so tune first. "
            "Each setting keeps its own.\n"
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
        return DriftMeasurement(self.core.send, self.core.link.calibrations if self.core.link else ())

    def _result(self) -> tuple[np.ndarray | None, bool]:
        if not (self.controller and self.controller.calibration):
            return None, False
        picture, self.controller.message = drift_picture(self.controller.calibration)
        return picture, True

    def _use(self) -> None:
        if self.controller and self.controller.calibration:
            try:
                store_drift(self.core, self.controller.calibration)
            except (UserError, OSError) as error:
                self.message.show_text(explain(error), theme.colours.bad)
            else:
                self.accept()

    def _leave(self) -> None:
        super()._leave()
        if self.result() == QDialog.DialogCode.Accepted or self.core.choice != self._rig:
            self.core.show_rig(self._rig)


class AutofocusDialog(MeasurementDialog):
    controller: Autofocus | None
    PICKS_REGION = True

    def __init__(self, parent: QWidget, core: CaptureCore) -> None:
        super().__init__(parent, core, "Autofocus", Focus.GUIDANCE, "Done")
        self.resize(720, 560)

    def _new_controller(self) -> ScheduleController:
        return Autofocus(self.core.send, self.picture.region)

    def _result(self) -> tuple[np.ndarray | None, bool]:
        return None, bool(self.controller and self.controller.position is not None)

    def _use(self) -> None:
        self.accept()
