"""The LensConnect's registers. Only those that are named here can be addressed, and the firmware's are not."""

from enum import IntEnum

from drivers.lenses.cp2112 import Cp2112

I2C_ADDRESS = 0x40
MODEL_BYTES = 24


class General(IntEnum):
    MODEL = 0x0010
    CAPABILITIES = 0x0040
    BUSY = 0x0042
    UNINITIALISED = 0x0044
    KELVIN = 0x0046
    LOWEST_KELVIN = 0x0048
    HIGHEST_KELVIN = 0x004A


class Block(IntEnum):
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
    MOST_COUNT = 0x24


_WRITABLE = {
    block + field for block in Block for field in (Field.POSITION, Field.BACKLASH, Field.INITIALISE, Field.SPEED)
}
_READABLE = {*General, *(block + field for block in Block for field in Field)}


class Registers:
    def __init__(self, bridge: Cp2112) -> None:
        self._bridge = bridge

    def read_bytes(self, address: int, count: int) -> bytes:
        if address not in _READABLE:
            raise ValueError(f"register {address:04X} is not one that may be read")
        self._bridge.write(address.to_bytes(2))
        return self._bridge.read(count)

    def read(self, address: int, count: int = 2) -> int:
        return int.from_bytes(self.read_bytes(address, count))

    def write(self, address: int, value: int) -> None:
        if address not in _WRITABLE:
            raise ValueError(f"register {address:04X} is not one that may be written")
        self._bridge.write(address.to_bytes(2) + value.to_bytes(2))

    def close(self) -> None:
        self._bridge.close()
