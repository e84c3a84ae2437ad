"""Checks the camera, its driver and the lens. Nothing is moved."""

import errno
import sys
from contextlib import closing, suppress

from capture_app.core.doctor.finding import Finding
from capture_app.schema.settings import RigConfig
from drivers import usb
from drivers.cameras.attached import backends_to_try
from drivers.cameras.backends import BACKENDS, DriverStatus
from drivers.clock import Clock
from drivers.errors import DeviceError, UserError
from drivers.lenses.grbl import HOMING_REMEDY, STOCK_HOMING, check_settings, start_command
from drivers.lenses.grbl_port import GrblPort
from drivers.lenses.lensconnect import attached_lenses, open_device
from drivers.usb import Access

_GRANT = 'GROUP="plugdev", MODE="0660", TAG+="uaccess"'  # uaccess alone grants nothing over SSH.
UDEV_RULES = {
    "camera": [f'SUBSYSTEM=="usb", ATTRS{{idVendor}}=="04b4", ATTRS{{idProduct}}=="00f[45]", {_GRANT}'],
    "lens": [
        f'{match}, ATTRS{{idVendor}}=="10c4", ATTRS{{idProduct}}=="8d08", {_GRANT}'
        for match in ('KERNEL=="hidraw*"', 'SUBSYSTEM=="usb"')
    ],
}


def check_camera_driver(wanted: str | None) -> Finding:
    unusable: list[DriverStatus] = []
    for backend in backends_to_try(None if wanted == "sim" else wanted).values():
        if (status := backend.driver_status()).usable:
            broken = [one for one in unusable if one.installed]
            detail = " ".join(one.detail for one in (status, *broken))
            verdict = "broken" if any(one.configured for one in broken) else "ok"
            return Finding("camera driver", verdict, detail, " ".join(one.remedy for one in broken))
        unusable.append(status)
    detail, remedy = " ".join(one.detail for one in unusable), unusable[-1].remedy
    if wanted in BACKENDS:
        others = " or ".join(name for name in BACKENDS if name != wanted)
        detail = f"The rig profile asks for {BACKENDS[wanted].title}. {detail}"
        remedy = f"{remedy.rstrip('.')}, or run: ae2vid-capture rig set --camera {others}"
    return Finding("camera driver", Access.NO_DRIVER, detail, remedy)


def check_camera() -> Finding:
    access = Access.ABSENT
    for device in usb.attached(usb.EVK4):
        access = usb.access(device, claim=True)
        if access is Access.OK and not usb.is_usb3(device):
            access = Access.USB2
        if access is Access.OK:
            break
    return _usb_finding("camera", "EVK4", access, "Plug it into a USB 3 port.")


def check_lens(rig: RigConfig, clock: Clock | None = None) -> Finding:
    if rig.lens in ("manual", "sim"):
        return Finding("lens", "ok", "The iris is moved by hand." if rig.lens == "manual" else "It is simulated.")
    return _check_grbl(rig.port or "", clock or Clock()) if rig.lens == "grbl" else _check_lensconnect(rig.lens_serial)


def _usb_finding(name: str, model: str, access: Access, absent_remedy: str) -> Finding:
    udev = [
        "Add this to /etc/udev/rules.d/69-ae2vid.rules:",
        *UDEV_RULES[name],
        "Run `sudo groupadd -f -r plugdev; sudo usermod -aG plugdev $USER; sudo udevadm control --reload`.",
        "Then replug it. Over SSH, log in again too.",
    ]
    winusb = name == "camera" and sys.platform == "win32"
    detail, remedy = {
        Access.OK: ("is attached and can be opened", ""),
        Access.ABSENT: ("is not on the USB bus", absent_remedy),
        Access.FORBIDDEN: (
            ("is attached, but this user may not open it", "\n".join(udev))
            if sys.platform == "linux"
            else ("is attached, but access is denied", "Close any other program that uses it.")
        ),
        Access.BUSY: ("is held by another program", "Close that program, or the other window of this one."),
        Access.USB2: ("is on a USB 2 link, too slow for an opening", "Use a USB 3 port and cable, without a hub."),
        Access.NO_DRIVER: (
            "has no usable USB driver bound to it",
            "Bind WinUSB to it, for example with Zadig, and replug it." if winusb else "Replug it, in another port.",
        ),
    }[access]
    return Finding(name, access, f"The {model} {detail}.", remedy)


def _check_lensconnect(serial: str | None) -> Finding:
    devices, paths = usb.attached(usb.LENSCONNECT), attached_lenses()
    if paths and (serial not in paths if serial else len(paths) > 1):
        remedy = f"Run `ae2vid-capture rig set --lens-serial SERIAL`, with one of: {', '.join(paths)}."
        if serial:
            return Finding("lens", Access.ABSENT, f"The LensConnect {serial} is not attached.", remedy)
        return Finding("lens", "ambiguous", "Several LensConnects are attached.", remedy)
    access = Access.BUSY if paths else Access.NO_DRIVER if devices else Access.ABSENT
    if paths:
        with suppress(UserError), closing(open_device(paths[serial or next(iter(paths))])):
            access = Access.OK
    if access is not Access.OK and any(usb.access(device, claim=False) is Access.FORBIDDEN for device in devices):
        access = Access.FORBIDDEN
    remedy = "Plug it in. For another iris, run `ae2vid-capture rig set` with --lens grbl or --lens manual."
    return _usb_finding("lens", "LensConnect", access, remedy)


def _check_grbl(port: str, clock: Clock) -> Finding:
    try:
        with closing(GrblPort(port, clock)) as grbl:
            check_settings(grbl)
            if start_command(grbl) == "$H":
                detail = f"Homing is on, and this Grbl cannot be asked to home X alone. {STOCK_HOMING}"
                return Finding("lens", "homing", detail, HOMING_REMEDY)
    except DeviceError as error:
        cause, _, remedy = str(error).partition(". ")
        return Finding("lens", "not set up", f"{cause.rstrip('.')}.", remedy)
    except (OSError, ValueError) as error:
        return _port_finding(port, error)
    return Finding("lens", "ok", f"{grbl.version} answers on {port}.")


def _port_finding(port: str, error: Exception) -> Finding:
    number = getattr(error, "errno", None)
    if number == errno.EACCES:
        remedy = "Run `sudo usermod -aG dialout $USER` and log in again."
        return Finding("lens", Access.FORBIDDEN, f"This user may not open {port}.", remedy)
    if number in (errno.EBUSY, errno.EAGAIN) or "PermissionError" in str(error):  # The latter on Windows.
        return Finding("lens", Access.BUSY, f"{port} is held by another program.", "Close that program.")
    detail = f"{port} is not a serial port." if port else "No port is given for Grbl."
    return Finding("lens", Access.ABSENT, detail, f"Plug it in. Ports found: {_serial_ports()}.")


def _serial_ports() -> str:
    try:
        from serial.tools.list_ports import comports
    except AttributeError:  # Wine lacks a function that it loads.
        return "unknown"
    return ", ".join(found.device for found in comports()) or "none"
