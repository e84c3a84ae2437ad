"""Finds the pixels that fire in the dark."""

from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np

from capture_app.acquisition.rig import RigDevices
from capture_app.analysis.keyframes.event_counts import EventCountImage
from capture_app.calibration.probe import IrisProbe
from capture_app.schema.calibration import HotPixels
from capture_app.schema.schedule import Schedule
from drivers.cameras.base import MASK_SLOTS
from drivers.errors import UserError

_SECONDS = 3.0
_MIN_HZ = 10.0


def measure_hot_pixels(rig: RigDevices, announce: Callable[[str], None]) -> HotPixels:
    """Leaves the iris open and the camera closed."""
    camera, lens = rig.camera, rig.lens
    camera.configure(replace(camera.info.settings, masked=(), trail_ms=0))
    probe, count_image = IrisProbe(rig), EventCountImage(camera.info.size)
    lens.set_speed(lens.info.max_speed)
    rest = lens.info.travel.position(Schedule().aperture)
    probe.move(rest)
    try:
        announce("Close the iris now." if lens.info.manual else "Closing the iris and counting.")
        closing = probe.move(lens.info.travel.closed, settle=3.0 if lens.info.manual else 1.5)
        if closing.total > 0.5:
            raise UserError("The picture got brighter when the iris should have closed. Run `calibrate iris` first.")
        probe.rest(_SECONDS, count_image.add)
    finally:
        announce("Open the iris again." if lens.info.manual else "Opening the iris.")
        probe.finish(rest)
    counts = count_image.counts.sum(axis=0)
    hot = np.argwhere(counts > max(_MIN_HZ * _SECONDS, 10 * np.quantile(counts, 0.9)))
    hottest = hot[np.argsort(-counts[tuple(hot.T)], kind="stable")][:MASK_SLOTS]
    return HotPixels(made=datetime.now(UTC), pixels=[(x, y) for y, x in hottest.tolist()], found=len(hot))
