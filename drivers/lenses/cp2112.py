"""I2C through the CP2112 USB HID bridge inside a LensConnect lens."""

import struct
from typing import Protocol

from drivers.clock import Clock
from drivers.errors import DeviceError

VERSION, SMBUS_SETTINGS = 0x05, 0x06
READ, SEND_READ_DATA, READ_DATA, WRITE, ASK_STATUS, STATUS, CANCEL = 0x10, 0x12, 0x13, 0x14, 0x15, 0x16, 0x17
IDLE, BUSY, DONE, FAILED = range(4)
PART_NUMBER = 0x0C
REPORT_BYTES = 64

_PROMPT_MS = 50  # A later reply counts as slow.
_REPLY_TIMEOUT_MS = 1000  # The vendor's.
_BUS_TIMEOUT_MS = 1000
_MAX_READ_DATA = 61


class TransferError(DeviceError):
    """A transfer was refused or not answered, but the bridge is still attached. A write may have taken effect."""


class HidDevice(Protocol):
    """The part of hidapi's device that is used."""

    def write(self, report: bytes, /) -> int: ...
    def read(self, length: int, timeout_ms: int, /) -> list[int]: ...
    def get_feature_report(self, report_id: int, length: int, /) -> list[int]: ...
    def send_feature_report(self, report: bytes, /) -> int: ...
    def close(self) -> None: ...


class Cp2112:
    """Talks to one I2C target. The only feature report that it can set is the SMBus settings."""

    def __init__(self, device: HidDevice, address: int, clock: Clock, read_pause: float = 0.0) -> None:
        """`address` is in 8-bit form. `read_pause` is a wait before fetching data, for a lens that needs one."""
        self._device, self._address, self._clock, self._read_pause = device, address, clock, read_pause
        self.slow_replies = 0
        try:
            if device.get_feature_report(VERSION, REPORT_BYTES)[1:2] != [PART_NUMBER]:
                raise DeviceError("The lens's USB bridge is not a CP2112, so this driver cannot control it.")
            settings = struct.pack(
                ">BIBBHHBH", SMBUS_SETTINGS, 100_000, address, 0, _BUS_TIMEOUT_MS, _BUS_TIMEOUT_MS, 0, 0
            )
            if device.send_feature_report(settings.ljust(REPORT_BYTES, b"\0")) < 0:
                raise OSError("the settings were not sent")
            while device.read(REPORT_BYTES, 1):  # Erratum E111: stray reports follow enumeration.
                pass
        except (OSError, ValueError) as error:
            raise _unplugged() from error

    def write(self, data: bytes) -> None:
        self._transfer(bytes([WRITE, self._address, len(data)]) + data)

    def read(self, count: int) -> bytes:
        self._transfer(struct.pack(">BBH", READ, self._address, count))
        if self._read_pause:
            self._clock.sleep(self._read_pause)
        data = b""
        self._send(struct.pack(">BH", SEND_READ_DATA, count))
        while len(data) < count:
            report = self._receive(READ_DATA)
            data += report[3 : 3 + report[2]]
        return data[:count]

    def reset_transfer(self) -> None:
        """Cancels the transfer, and passes over its late replies, which would be taken for the next one's."""
        self._send(bytes([CANCEL, 1]))
        self._send(struct.pack(">BH", SEND_READ_DATA, _MAX_READ_DATA))
        self._await_status(IDLE)

    def close(self) -> None:
        self._device.close()

    def _transfer(self, request: bytes) -> None:
        """Polls the transfer's status, which needs no fixed sleep and shows a refused write."""
        self._send(request)
        if self._await_status(DONE, FAILED) == FAILED:
            raise TransferError("The lens refused a command. Unplug it, plug it in again and retry.")

    def _await_status(self, *wanted: int) -> int:
        started = self._clock.now()
        while True:
            waited_ms = 1000 * (self._clock.now() - started)  # Before asking, so a pause of ours is no timeout.
            self._send(bytes([ASK_STATUS, 1]))
            if (status := self._receive(STATUS)[1]) in wanted:
                return status
            if waited_ms > 1.2 * _BUS_TIMEOUT_MS:
                raise _unanswered()
            self.slow_replies += status == BUSY and waited_ms > _PROMPT_MS
            self._clock.sleep(0.0005)

    def _send(self, report: bytes) -> None:
        try:
            if self._device.write(report.ljust(REPORT_BYTES, b"\0")) < 0:
                raise OSError("write failed")
        except (OSError, ValueError) as error:
            raise _unplugged() from error

    def _receive(self, report_id: int) -> bytes:
        """Passes over reports of other kinds."""
        try:
            while report := self._device.read(REPORT_BYTES, _PROMPT_MS) or self._read_late():
                if report[0] == report_id:
                    return bytes(report)
        except (OSError, ValueError) as error:
            raise _unplugged() from error
        raise _unanswered()

    def _read_late(self) -> list[int]:
        self.slow_replies += 1
        return self._device.read(REPORT_BYTES, _REPLY_TIMEOUT_MS)


def _unanswered() -> TransferError:
    return TransferError("The lens did not answer. Check its USB cable.")


def _unplugged() -> DeviceError:
    return DeviceError("The lens is disconnected. Check its USB cable.")
