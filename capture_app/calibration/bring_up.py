"""The calibrations that need the rig to themselves."""

from collections.abc import Callable
from dataclasses import replace
from typing import Literal

from capture_app.calibration.devices import HotPixels, IrisCalibration
from capture_app.calibration.hot_pixels import measure_hot_pixels
from capture_app.calibration.iris import measure_iris
from capture_app.capture.rig import RigChoice, open_rig

Measurement = Literal["iris", "hot-pixels"]


def calibrate(what: Measurement, choice: RigChoice, announce: Callable[[str], None]) -> str:
    """Stores the result for the device, and returns it in words."""
    if what == "hot-pixels":  # The mask is the whole sensor's, whatever region is in use.
        choice = choice.with_settings(lambda settings: replace(settings, roi=None))
    with open_rig(choice, stored_iris=what != "iris") as rig:
        if what == "iris":
            iris = measure_iris(rig, announce)
            iris.save(IrisCalibration.path(rig.lens.info))
            return str(iris)
        hot = measure_hot_pixels(rig, announce)
        hot.save(HotPixels.path(rig.camera.info))
        return str(hot)
