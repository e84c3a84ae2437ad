"""Where each device's calibrations are kept."""

from pathlib import Path

from capture_app.common.paths import calibration_path
from capture_app.schema.drift import DriftCalibration
from drivers.cameras.base import CameraInfo
from drivers.lenses.base import LensInfo


def iris_calibration_path(lens: LensInfo) -> Path:
    return calibration_path("iris", lens.backend, lens.serial)


def hot_pixels_path(camera: CameraInfo) -> Path:
    return calibration_path("hot-pixels", camera.serial, f"{camera.width}x{camera.height}")


def rig_calibration_path(camera: CameraInfo, lens: LensInfo) -> Path:
    return calibration_path("drift", camera.serial, lens.serial, f"{camera.width}x{camera.height}")


def rig_calibration(camera: CameraInfo, lens: LensInfo) -> DriftCalibration | None:
    path = rig_calibration_path(camera, lens)
    return DriftCalibration.load(path) if path.exists() else None
