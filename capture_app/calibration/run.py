"""The calibrations that need the rig to themselves."""

from collections.abc import Callable
from dataclasses import replace
from typing import Literal

from capture_app.acquisition.rig import open_rig
from capture_app.calibration.hot_pixels import measure_hot_pixels
from capture_app.calibration.iris import measure_iris
from capture_app.schema.settings import RigConfig
from capture_app.storage.calibrations import hot_pixels_path, iris_calibration_path

Measurement = Literal["iris", "hot-pixels"]


def calibrate(what: Measurement, choice: RigConfig, announce: Callable[[str], None]) -> str:
    """Stores the result for the device, and returns it in words."""
    if what == "hot-pixels":  # The mask is the whole sensor's, whatever region is in use.
        choice = choice.with_settings(lambda settings: replace(settings, roi=None))
    with open_rig(choice, stored_iris=what != "iris") as rig:
        if what == "iris":
            iris = measure_iris(rig, announce)
            iris.save(iris_calibration_path(rig.lens.info))
            return str(iris)
        hot = measure_hot_pixels(rig, announce)
        hot.save(hot_pixels_path(rig.camera.info))
        return str(hot)
