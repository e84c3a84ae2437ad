"""Looks at the USB bus itself, to tell apart what the drivers' errors do not."""

import errno
from enum import StrEnum
from typing import Any, NamedTuple

import libusb_package
from usb import core, util


class UsbId(NamedTuple):
    vendor: int
    products: tuple[int, ...]


EVK4 = UsbId(0x04B4, (0x00F4, 0x00F5))
LENSCONNECT = UsbId(0x10C4, (0x8D08,))


class Access(StrEnum):
    OK = "ok"
    ABSENT = "absent"
    FORBIDDEN = "forbidden"
    BUSY = "busy"
    USB2 = "usb2"
    NO_DRIVER = "missing driver"


def attached(usb_id: UsbId) -> list[Any]:
    try:
        devices = libusb_package.find(find_all=True, idVendor=usb_id.vendor)
        return [device for device in devices if device.idProduct in usb_id.products]
    except (core.NoBackendError, core.USBError):  # This computer has no USB.
        return []


def access(device: Any, claim: bool) -> Access:
    """With `claim`, also finds out whether another program holds the device."""
    try:
        device.get_active_configuration()
        if claim:
            util.claim_interface(device, 0)
    except NotImplementedError:
        return Access.NO_DRIVER
    except core.USBError as error:
        causes = {errno.EACCES: Access.FORBIDDEN, errno.EBUSY: Access.BUSY, errno.ENODEV: Access.ABSENT}
        return causes.get(error.errno, Access.NO_DRIVER)
    finally:
        util.dispose_resources(device)
    return Access.OK


def is_usb3(device: Any) -> bool:
    """An unknown speed gets the benefit of the doubt."""
    return not device.speed or device.speed >= util.SPEED_SUPER
