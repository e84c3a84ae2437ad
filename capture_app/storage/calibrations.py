"""Where each device's calibrations are kept."""

import hashlib
from pathlib import Path

from capture_app.common.paths import calibration_path
from capture_app.schema.drift import DriftCalibration, DriftConditions
from drivers.cameras.base import CameraInfo
from drivers.lenses.base import LensInfo

_SETTING_DIGITS = 8


def iris_calibration_path(lens: LensInfo) -> Path:
    return calibration_path("iris", lens.backend, lens.serial)


def hot_pixels_path(camera: CameraInfo) -> Path:
    return calibration_path("hot-pixels", camera.serial, f"{camera.width}x{camera.height}")


def drift_calibration_path(camera: CameraInfo, lens: LensInfo, conditions: DriftConditions | None) -> Path:
    """A rig has one for each setting. Release 0.1.0 kept a single one, under the name without `conditions`."""
    names = ["drift", camera.serial, lens.serial, f"{camera.width}x{camera.height}"]
    if conditions:
        names.append(hashlib.sha256(conditions.normalised().model_dump_json().encode()).hexdigest()[:_SETTING_DIGITS])
    return calibration_path(*names)


def drift_calibrations(camera: CameraInfo, lens: LensInfo) -> list[DriftCalibration]:
    single = drift_calibration_path(camera, lens, None)
    paths = [single, *sorted(single.parent.glob(f"{single.stem}-{'[0-9a-f]' * _SETTING_DIGITS}.json"))]
    return [DriftCalibration.load(path) for path in paths if path.exists()]
