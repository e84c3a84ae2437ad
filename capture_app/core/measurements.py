"""The window's measurements, for the guided set-up and the dialogs alike: what they found, and its use."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from capture_app.core.capture_core import CaptureCore
from capture_app.schema.settings import RigConfig
from capture_app.storage.calibrations import drift_calibration_path
from capture_app.tuning.autofocus import Autofocus
from capture_app.tuning.contact_sheet import contact_sheet, drift_picture
from capture_app.tuning.controller import ScheduleController
from capture_app.tuning.drift_measurement import DriftMeasurement
from capture_app.tuning.sweep import Sweep
from drivers.errors import DeviceError


class Findings(NamedTuple):
    usable: bool = False
    picture: np.ndarray | None = None
    caption: str = ""  # In place of the controller's message.


def new_sweep(core: CaptureCore) -> Sweep:
    return Sweep(core.send, core.settings.limits.period)


def new_drift_measurement(core: CaptureCore) -> DriftMeasurement:
    return DriftMeasurement(core.send, core.link.calibrations if core.link else ())


def simulated_board(core: CaptureCore) -> RigConfig | None:
    """The same rig in front of a white board, if its camera is simulated."""
    if core.link and core.link.status and core.link.status.camera.simulated:
        return replace(core.choice, simulation=replace(core.choice.simulation, scene="white"))
    return None


def findings_of(controller: ScheduleController) -> Findings:
    """So far."""
    if isinstance(controller, Sweep) and (trials := list(controller.trials)):
        return Findings(controller.best is not None, contact_sheet(trials, controller.best))
    if isinstance(controller, DriftMeasurement) and controller.calibration:
        return Findings(True, *drift_picture(controller.calibration))
    return Findings(isinstance(controller, Autofocus) and controller.position is not None)


def use_findings(core: CaptureCore, controller: ScheduleController | None) -> None:
    """The focus is in use already, and a drift calibration once the rig has reconnected."""
    if not (core.link and (status := core.link.status)):
        raise DeviceError("The rig is not connected.")
    if isinstance(controller, Sweep) and controller.best:
        best, settings = controller.best.setting, status.camera.settings
        period = controller.period or core.settings.schedule.period
        core.scheduling.adjust(aperture=best.aperture, speed=best.speed, dwell=best.dwell, period=period)
        core.configure_camera(replace(settings, biases=settings.biases | {"bias_diff_on": best.bias_diff_on}))
        controller.message = f"Now using {best}, τ {core.settings.schedule.period:g} s."
    elif isinstance(controller, DriftMeasurement) and (calibration := controller.calibration):
        calibration.save(drift_calibration_path(status.camera, status.lens, calibration.conditions))
