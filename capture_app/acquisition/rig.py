"""Opens the camera and the lens that the user asked for, with what is stored for them."""

import logging
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from typing import NamedTuple

from capture_app.schema.calibration import HotPixels, IrisCalibration
from capture_app.schema.settings import RigConfig
from capture_app.storage.calibrations import hot_pixels_path, iris_calibration_path
from drivers import usb
from drivers.cameras.attached import open_attached
from drivers.cameras.base import Camera, NoCamera
from drivers.clock import Clock
from drivers.errors import UserError
from drivers.lenses.base import Lens
from drivers.lenses.grbl import GrblIris, check_options
from drivers.lenses.lensconnect import open_lensconnect
from drivers.lenses.manual import ManualIris
from drivers.sim.rig import SimulatedRig
from drivers.sim.simulation import Simulation

_log = logging.getLogger(__name__)


class RigDevices(NamedTuple):
    camera: Camera
    lens: Lens
    clock: Clock
    simulation: Simulation | None = None


@contextmanager
def open_rig(choice: RigConfig, stored_iris: bool = True) -> Iterator[RigDevices]:
    """Simulates only when told to."""
    started = time.monotonic()
    with ExitStack() as devices:
        camera, simulated = open_camera(choice)
        # Only an open camera tells its serial, and only a closed one can be given a region.
        if (own := choice.settings_for(camera.info)) != choice.settings:
            camera.close()
            choice = replace(choice, settings=own)
            camera, simulated = open_camera(choice)
        devices.enter_context(closing(camera))
        clock = simulated.clock if simulated else Clock()
        if choice.lens == "sim" or (choice.lens is None and camera.info.simulated):
            lens: Lens = (simulated or SimulatedRig(Simulation("dark", 32, 32), clock)).lens
        else:
            lens = devices.enter_context(closing(_open_lens(choice, clock)))
            if simulated:
                simulated.follow(lens)
        if stored_iris and (path := iris_calibration_path(lens.info)).exists():
            travel, (lowest, highest) = IrisCalibration.load(path).travel, lens.info.iris_range
            if not all(lowest <= end <= highest for end in (travel.closed, travel.open)):
                raise UserError(f"{path} does not fit this lens's range. Run `calibrate iris` again.")
            lens.info = replace(lens.info, travel=travel)
        if not choice.settings.masked and (path := hot_pixels_path(camera.info)).exists():
            camera.configure(replace(camera.info.settings, masked=tuple(HotPixels.load(path).pixels)))
        _log.info("Opened in %.1f s: %s, %s", time.monotonic() - started, camera.info, lens.info)
        yield RigDevices(camera, lens, clock, choice.simulation if camera.info.simulated else None)


def open_camera(choice: RigConfig) -> tuple[Camera, SimulatedRig | None]:
    if choice.camera != "sim":
        return _open_attached(choice), None
    simulated = SimulatedRig(choice.simulation, settings=choice.settings)
    return simulated.camera, simulated


def _open_attached(choice: RigConfig) -> Camera:
    return open_attached(choice.camera, choice.camera_serial, choice.settings)


def _open_lens(choice: RigConfig, clock: Clock) -> Lens:
    if choice.lens == "manual":
        return ManualIris(clock)
    if choice.lens != "grbl":
        return open_lensconnect(choice.lens_serial, clock, choice.read_pause)
    return GrblIris(*check_options(choice.port, choice.travel), clock)


def attached_or_simulated(choice: RigConfig) -> RigConfig:
    """The window's default. A camera that is attached but fails is reported, not replaced."""
    if choice.camera is not None or usb.attached(usb.EVK4):
        return choice
    try:
        _open_attached(choice).close()
    except NoCamera:
        return replace(choice, camera="sim", lens=None)
    return choice
