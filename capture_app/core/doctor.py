"""Checks that this computer is ready to record, and says what to do where it is not."""

import errno
import os
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryFile

import serial
from serial.tools.list_ports import comports

from capture_app.common.paths import existing_parent
from capture_app.core.display import check_display
from drivers import usb
from drivers.cameras.metavision import PYTHON_VARIABLE, find_python
from drivers.errors import UserError
from drivers.lenses.lensconnect import attached_lenses, open_device
from drivers.usb import Access

_LINK_RATE = 200e6  # Bytes a second that an EVK4 can send.
_MIN_FREE = 10e9
_TEST_BYTES = 256 << 20
_RULES = {
    "camera": ['SUBSYSTEM=="usb", ATTRS{idVendor}=="04b4", TAG+="uaccess"'],
    "lens": [
        f'{match}, ATTRS{{idVendor}}=="10c4", ATTRS{{idProduct}}=="8d08", TAG+="uaccess"'
        for match in ('KERNEL=="hidraw*"', 'SUBSYSTEM=="usb"')
    ],
}


@dataclass(frozen=True)
class Finding:
    check: str
    status: str  # ok, or what is wrong.
    detail: str
    remedy: str = ""


def examine(folder: Path, port: str | None = None) -> Iterator[Finding]:
    yield _camera_driver()
    yield _camera()
    yield _serial_iris(port) if port else _lens()
    yield from _disk(existing_parent(folder))
    yield _onnx()
    yield _qt()


def _device_finding(name: str, model: str, access: Access, absent_remedy: str) -> Finding:
    rules = "\n".join(_RULES[name])
    udev = f"Put this in /etc/udev/rules.d/69-{name}.rules, run `sudo udevadm control --reload` and replug:\n{rules}"
    detail, remedy = {
        Access.OK: ("is attached and can be opened", ""),
        Access.ABSENT: ("is not on the USB bus", absent_remedy),
        Access.FORBIDDEN: (
            ("is attached, but this user may not open it", udev)
            if sys.platform == "linux"
            else ("is attached, but access is denied", "Close any other program that uses it.")
        ),
        Access.BUSY: ("is held by another program", "Close that program, or the other window of this one."),
        Access.USB2: ("is on a USB 2 link, too slow for an opening", "Use a USB 3 port and cable, without a hub."),
        Access.NO_DRIVER: ("has no USB driver bound to it", "On Windows, bind WinUSB to the camera; then replug it."),
    }[access]
    return Finding(name, access, f"The {model} {detail}.", remedy)


def _camera_driver() -> Finding:
    if python := find_python():
        if not shutil.which(python):
            return Finding("camera driver", Access.NO_DRIVER, f"{python} cannot be run.", f"Correct {PYTHON_VARIABLE}.")
        return Finding("camera driver", "ok", f"Metavision, under {python}.")
    if find_spec("neuromorphic_drivers"):
        return Finding("camera driver", "ok", "neuromorphic-drivers.")
    remedy = f'Install Metavision (and set {PYTHON_VARIABLE} to its Python), or: pip install ".[neuromorphic]"'
    return Finding("camera driver", Access.NO_DRIVER, "Neither Metavision nor neuromorphic-drivers was found.", remedy)


def _camera() -> Finding:
    access = Access.ABSENT
    for device in usb.attached(usb.EVK4):
        access = usb.access(device, claim=True)
        if access is Access.OK and not usb.is_usb3(device):
            access = Access.USB2
        if access is Access.OK:
            break
    return _device_finding("camera", "EVK4", access, "Plug it into a USB 3 port.")


def _lens() -> Finding:
    devices, paths = usb.attached(usb.LENSCONNECT), attached_lenses()
    access = Access.BUSY if paths else Access.NO_DRIVER if devices else Access.ABSENT
    for path in paths.values():
        with suppress(UserError), closing(open_device(path)):
            access = Access.OK
    if access is not Access.OK and any(usb.access(device, claim=False) is Access.FORBIDDEN for device in devices):
        access = Access.FORBIDDEN
    return _device_finding("lens", "LensConnect", access, "Plug it in, or use --lens grbl or --lens manual.")


def _serial_iris(port: str) -> Finding:
    try:
        serial.Serial(port, 115_200, exclusive=True).close()
    except OSError as error:
        if error.errno == errno.EACCES:
            remedy = "Run `sudo usermod -aG dialout $USER` and log in again."
            return Finding("lens", Access.FORBIDDEN, f"This user may not open {port}.", remedy)
        if error.errno in (errno.EBUSY, errno.EAGAIN) or "PermissionError" in str(error):  # The latter on Windows.
            return Finding("lens", Access.BUSY, f"{port} is held by another program.", "Close that program.")
        ports = ", ".join(found.device for found in comports()) or "none"
        return Finding("lens", Access.ABSENT, f"{port} is not a serial port.", f"Plug it in. Ports found: {ports}.")
    return Finding("lens", "ok", f"{port} can be opened.")


def _disk(folder: Path) -> Iterator[Finding]:
    free = shutil.disk_usage(folder).free
    detail = f"{free / 1e9:.1f} GB are free in {folder}."
    yield Finding("disk space", *(("ok", detail) if free >= _MIN_FREE else ("low", detail, "Free some space.")))
    if free < 4 * _TEST_BYTES:
        return
    block = os.urandom(_TEST_BYTES // 32)
    try:
        with TemporaryFile(dir=folder, buffering=0) as file:
            started = time.perf_counter()
            file.writelines([block] * 32)
            os.fsync(file.fileno())
            rate = _TEST_BYTES / (time.perf_counter() - started)
    except OSError as error:
        yield Finding("disk speed", Access.FORBIDDEN, f"Cannot write to {folder}: {error.strerror}.", "Choose another.")
        return
    detail = f"It writes {rate / 1e6:.0f} MB/s; the camera can send {_LINK_RATE / 1e6:.0f}."
    yield Finding("disk speed", *(("ok", detail) if rate >= _LINK_RATE else ("slow", detail, "Record to an SSD.")))


def _onnx() -> Finding:
    builds = []
    for name in ("onnxruntime", "onnxruntime-gpu"):
        with suppress(PackageNotFoundError):
            builds.append(f"{name} {version(name)}")
    remedy = "pip uninstall -y onnxruntime onnxruntime-gpu, then install this app again."
    if len(builds) > 1:
        return Finding("onnx", "conflict", f"{' and '.join(builds)} overwrite each other.", remedy)
    try:
        from capture_app.reconstruction.runtime import Model

        model = Model()
    except (ImportError, UserError) as error:
        return Finding("onnx", "broken", str(error), remedy)
    return Finding("onnx", "ok", model.provider_note)


def _qt() -> Finding:
    try:
        check_display()
    except UserError as error:
        cause, _, remedy = str(error).partition(". ")
        return Finding("qt", "no window", f"{cause}.", remedy)
    return Finding("qt", "ok", "The window can open.")
