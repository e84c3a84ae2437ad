"""An EVK4 through `neuromorphic-drivers`, which needs only pip."""

import time
from collections import deque
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from drivers import usb
from drivers.cameras.backends import DriverStatus, backend_name
from drivers.cameras.base import BIAS_RANGES, CameraInfo, CameraSettings, NoCamera, NoDriver
from drivers.errors import DeviceError
from drivers.formats.evt3_join import Joiner

_TIMEOUT = 0.05
_TEMPERATURE_EVERY = 5.0
_MAX_DRAIN = 20.0
_WIDTH, _HEIGHT = 1280, 720


def import_driver() -> Any:
    try:
        import neuromorphic_drivers
    except ImportError as error:
        raise NoDriver(f"neuromorphic-drivers cannot be imported ({error}). Run: python run.py install") from None
    return neuromorphic_drivers


def driver_status() -> DriverStatus:
    try:
        import_driver()
    except NoDriver as error:
        cause, _, remedy = str(error).rpartition(". ")
        return DriverStatus(False, f"{cause}.", remedy)
    return DriverStatus(True, "neuromorphic-drivers.")


def open_camera(serial: str | None, settings: CameraSettings) -> "NeuromorphicCamera":
    return NeuromorphicCamera(serial, settings)


class NeuromorphicCamera:
    def __init__(self, serial: str | None, settings: CameraSettings) -> None:
        # The package's discovery may broadcast on the network, so it runs only once a camera has been seen on USB.
        if not usb.attached(usb.EVK4):
            raise NoCamera("No EVK4 is attached. Plug it into a USB 3 port, or use --camera sim.")
        self._nd = import_driver()
        self.temperature: float | None = None
        self.overflows = 0
        self._pending: CameraSettings | None = None
        self._pieces: deque[bytes | None] = deque()  # None marks a loss.
        self._joiner: Joiner | None = None
        self._temperature_due = 0.0
        self._open = False
        filters = {"rate_control": False, "anti_flicker": False}
        self.info = CameraInfo(backend_name(__name__), "IMX636", "", _WIDTH, _HEIGHT, settings, BIAS_RANGES, filters)
        self.info.check(settings)
        try:
            self._device: Any = self._nd.open(
                configuration=self._configuration(settings), serial=serial, raw=True, iterator_timeout=_TIMEOUT
            )
        except RuntimeError as error:
            raise DeviceError(f"Cannot open the camera ({error}). Run `ae2vid-capture doctor` to see why.") from None
        self._open, self._steps = True, iter(self._device)
        bounds = {name: getattr(self._device.biases_bounds(), name.removeprefix("bias_")) for name in BIAS_RANGES}
        self.info = replace(
            self.info,
            serial=self._device.serial(),
            bias_ranges={name: (bound.minimum, bound.maximum) for name, bound in bounds.items()},
            usb3=self._device.connection() in (self._nd.Connection.USB_SUPER, self._nd.Connection.USB_SUPER_PLUS),
        )

    def configure(self, settings: CameraSettings) -> None:
        self.info.check(settings)
        self._pending = replace(settings, roi=self.info.settings.roi, trigger=self.info.settings.trigger)

    def read(self, timeout: float) -> bytes:
        """The package fixes the timeout when the camera opens."""
        if not self._pieces:
            try:
                self._housekeep()
                self._fetch()
            except (RuntimeError, StopIteration) as error:
                raise DeviceError(f"The camera is disconnected ({error}). Check its USB cable.") from None
        return self._next_piece()

    def finish(self) -> bytes:
        deadline = time.monotonic() + _MAX_DRAIN
        with suppress(RuntimeError, StopIteration):
            while self._open and self._device.backlog() and time.monotonic() < deadline:
                self._fetch()
        rest = []
        while self._pieces:
            rest.append(self._next_piece())
        return b"".join(rest)

    def close(self) -> None:
        if self._open:
            self._open = False
            with suppress(RuntimeError):
                self._device.close()

    def _housekeep(self) -> None:
        if (settings := self._pending) and settings != self.info.settings:
            self._device.update_configuration(self._configuration(settings))
            self.info = replace(self.info, settings=settings)
        if time.monotonic() > self._temperature_due and not self._device.backlog():
            self._temperature_due = time.monotonic() + _TEMPERATURE_EVERY
            with suppress(RuntimeError):  # No reading is ready.
                self.temperature = self._device.temperature_celsius()

    def _fetch(self) -> None:
        status, data = next(self._steps)
        if data is not None:
            for index, (start, end) in enumerate(pairwise([0, *map(int, status.ring.overflow_indices), len(data)])):
                self._pieces.extend([None] * bool(index) + [data[start:end]] * (end > start))

    def _next_piece(self) -> bytes:
        while self._pieces and self._pieces[0] is None:
            self._pieces.popleft()
            self.overflows += 1
            self._joiner = Joiner()  # The row and the time that the next events rely on went with the lost data.
        piece = (self._pieces.popleft() if self._pieces else None) or b""
        return self._joiner.feed(np.frombuffer(piece, "<u2")).tobytes() if self._joiner else piece

    def _configuration(self, settings: CameraSettings) -> Any:
        evk4 = self._nd.prophesee_evk4
        # Masks count rows from the bottom, although events count them from the top.
        lines = evk4.RowColumnMask(set=settings.roi is not None)
        if roi := settings.roi:
            lines.clear_rectangle(roi.x, _HEIGHT - roi.y - roi.height, roi.width, roi.height)
        pixels = self._nd.PropheseeEvk4PixelMask()
        for slot, (x, y) in enumerate(settings.masked):
            pixels.set(slot, x, _HEIGHT - 1 - y)
        return evk4.Configuration(
            biases=evk4.Biases(**{name.removeprefix("bias_"): value for name, value in settings.biases.items()}),
            x_mask=lines.x_mask(),
            y_mask=lines.y_mask(),
            pixel_mask=pixels.pixel_mask(),
            enable_external_trigger=settings.trigger,
            rate_limiter=None,
        )
