"""Where each device's calibrations are kept."""

import hashlib
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path

from capture_app.common.paths import calibration_path
from capture_app.schema.calibration import FocusResult
from capture_app.schema.drift import DriftCalibration, DriftConditions
from drivers.cameras.base import CameraInfo
from drivers.errors import FormatError
from drivers.lenses.base import LensInfo

_SETTING_DIGITS = 8
_FOCUS_LASTS = timedelta(hours=1)  # Later, it is probably of another scene.


def iris_calibration_path(lens: LensInfo) -> Path:
    return calibration_path("iris", lens.backend, lens.serial)


def hot_pixels_path(camera: CameraInfo) -> Path:
    return calibration_path("hot-pixels", camera.serial, f"{camera.width}x{camera.height}")


def focus_path(camera: CameraInfo, lens: LensInfo) -> Path:
    return calibration_path("focus", camera.serial, lens.serial, f"{camera.width}x{camera.height}")


def autofocus_sharpness(camera: CameraInfo, lens: LensInfo) -> float | None:
    """What autofocus has lately reached with this region and zoom."""
    with suppress(OSError, FormatError):  # It must not stop a take.
        result = FocusResult.load(focus_path(camera, lens))
        recent = abs(datetime.now().astimezone() - result.made) < _FOCUS_LASTS
        if recent and (result.roi, result.zoom) == (str(camera.settings.roi or "full"), lens.zoom):
            return result.sharpness
    return None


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
