"""Puts what a measurement found into use."""

from dataclasses import replace

from capture_app.core.capture_core import CaptureCore
from capture_app.schema.drift import DriftCalibration
from capture_app.storage.calibrations import drift_calibration_path
from capture_app.tuning.ranking import SweepSetting
from drivers.errors import DeviceError


def use_setting(core: CaptureCore, setting: SweepSetting, period: float | None) -> None:
    if core.link and core.link.status:
        settings = core.link.status.camera.settings
        period = period or core.settings.schedule.period
        core.scheduling.adjust(aperture=setting.aperture, speed=setting.speed, dwell=setting.dwell, period=period)
        core.configure_camera(replace(settings, biases=settings.biases | {"bias_diff_on": setting.bias_diff_on}))


def store_drift(core: CaptureCore, calibration: DriftCalibration) -> None:
    """The rig uses it once it has reconnected."""
    if not (core.link and (status := core.link.status)):
        raise DeviceError("The rig is not connected.")
    calibration.save(drift_calibration_path(status.camera, status.lens, calibration.conditions))
