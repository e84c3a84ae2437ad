"""Finds the backend for the camera that is attached."""

import logging
from importlib import import_module
from types import ModuleType

from drivers import usb
from drivers.cameras.backends import BACKENDS
from drivers.cameras.base import Camera, CameraSettings, NoCamera, NoDriver
from drivers.errors import UserError

_log = logging.getLogger(__name__)


def backends_to_try(wanted: str | None) -> dict[str, ModuleType]:
    if wanted not in (None, *BACKENDS):
        raise UserError(f"There is no camera backend '{wanted}'. Give one of: {', '.join(BACKENDS)}.")
    return {name: import_module(f"{__package__}.{name}") for name in ([wanted] if wanted else BACKENDS)}


def open_attached(wanted: str | None, serial: str | None, settings: CameraSettings) -> Camera:
    *first, last = backends_to_try(wanted).values()
    for backend in first:
        try:
            return backend.open_camera(serial, settings)
        except NoDriver:
            continue
        except NoCamera:
            if not usb.attached(usb.EVK4):
                raise
            _log.warning("%s does not see the EVK4 that is attached, so the next driver is tried", backend.__name__)
    return last.open_camera(serial, settings)
