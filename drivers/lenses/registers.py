"""The LensConnect's registers. Only those that are named here can be addressed, and the firmware's are not."""

import logging
from collections.abc import Callable
from enum import IntEnum
from typing import TypeVar

from drivers.lenses.cp2112 import Cp2112, TransferError

I2C_ADDRESS = 0x40
MODEL_BYTES = 24

_REPEATS = 2
_Result = TypeVar("_Result")
_log = logging.getLogger(__name__)


class General(IntEnum):
    MODEL = 0x0010
    CAPABILITIES = 0x0040
    BUSY = 0x0042
    UNINITIALISED = 0x0044
    KELVIN = 0x0046
    LOWEST_KELVIN = 0x0048
    HIGHEST_KELVIN = 0x004A


class RegisterBlock(IntEnum):
    """Each motor's registers begin here."""

    ZOOM = 0x1000
    FOCUS = 0x2000
    IRIS = 0x3000

    @property
    def bit(self) -> int:
        """In CAPABILITIES, BUSY and UNINITIALISED."""
        return 1 << (self >> 12)


class Field(IntEnum):
    POSITION = 0x00
    BACKLASH = 0x06
    INITIALISE = 0x08
    MECHANICAL_MIN = 0x12
    MECHANICAL_MAX = 0x14
    POSITION_MIN = 0x16
    POSITION_MAX = 0x18
    SPEED = 0x1A
    MIN_SPEED = 0x1C
    MAX_SPEED = 0x1E
    COUNT = 0x20
    MAX_COUNT = 0x24


_WRITABLE = {
    block + field
    for block in RegisterBlock
    for field in (Field.POSITION, Field.BACKLASH, Field.INITIALISE, Field.SPEED)
}
_READABLE = {*General, *(block + field for block in RegisterBlock for field in Field)}


class Registers:
    """Repeats an access that fails. `on_slow` hears the address and the repeats of one that was slow or repeated."""

    def __init__(self, bridge: Cp2112, on_slow: Callable[[int, int], None] = lambda *_: None) -> None:
        self._bridge, self._on_slow = bridge, on_slow

    def read_bytes(self, address: int, count: int) -> bytes:
        if address not in _READABLE:
            raise ValueError(f"register {address:04X} is not one that may be read")

        def read(_: bool) -> bytes:
            self._bridge.write(address.to_bytes(2))
            return self._bridge.read(count)

        return self._access(address, read)

    def read(self, address: int, count: int = 2) -> int:
        return int.from_bytes(self.read_bytes(address, count))

    def write(self, address: int, value: int, took_effect: Callable[[], bool] = lambda: False) -> None:
        """A write that must not reach the lens twice is repeated only if `took_effect` denies it."""
        if address not in _WRITABLE:
            raise ValueError(f"register {address:04X} is not one that may be written")

        def write(again: bool) -> None:
            if not (again and took_effect()):
                self._bridge.write(address.to_bytes(2) + value.to_bytes(2))

        self._access(address, write)

    def close(self) -> None:
        self._bridge.close()

    def _access(self, address: int, attempt: Callable[[bool], _Result]) -> _Result:
        slow_replies, repeats = self._bridge.slow_replies, 0
        while True:
            try:
                if repeats:
                    self._bridge.reset_transfer()
                result = attempt(repeats > 0)
            except TransferError as error:
                _log.warning("Register %04X, attempt %d: %s", address, repeats + 1, error)
                if (repeats := repeats + 1) > _REPEATS:
                    raise
                continue
            if repeats or self._bridge.slow_replies != slow_replies:
                self._on_slow(address, repeats)
            return result
