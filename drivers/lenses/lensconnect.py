"""Drives the iris of a Computar LensConnect lens."""

from dataclasses import dataclass
from enum import IntEnum

from drivers.clock import Clock
from drivers.errors import DeviceError
from drivers.lenses.base import IrisTravel, LensInfo
from drivers.lenses.cp2112 import Cp2112, HidDevice

I2C_ADDRESS = 0x40
ZOOM_BIT, IRIS_BIT = 0x0002, 0x0008
MODEL_BYTES = 24


class Register(IntEnum):
    """The firmware update registers are left out on purpose: only these can be addressed."""

    MODEL = 0x0010
    CAPABILITIES = 0x0040
    BUSY = 0x0042
    UNINITIALISED = 0x0044
    ZOOM_POSITION = 0x1000
    IRIS_POSITION = 0x3000
    IRIS_INITIALISE = 0x3008
    IRIS_MIN = 0x3012
    IRIS_MAX = 0x3014
    IRIS_SPEED = 0x301A
    IRIS_MIN_SPEED = 0x301C
    IRIS_MAX_SPEED = 0x301E


@dataclass
class _Move:
    target: int
    due: float
    deadline: float
    seen_busy: bool = False


class LensConnect:
    def __init__(
        self,
        device: HidDevice,
        serial: str,
        clock: Clock,
        travel: IrisTravel | None = None,
        simulated: bool = False,
    ) -> None:
        """Initialises the iris if it needs it, which may sweep its whole range. `travel` is a measured one."""
        self._clock = clock
        self._bridge = Cp2112(device, I2C_ADDRESS, clock)
        self._move: _Move | None = None
        model = self._read_bytes(Register.MODEL, MODEL_BYTES).decode("ascii", "replace").strip("\0 ")
        capabilities, uninitialised = self._read(Register.CAPABILITIES), self._read(Register.UNINITIALISED)
        if not capabilities & IRIS_BIT:
            raise DeviceError(f"The lens {model} has no motorised iris.")
        self._lowest, self._highest = self._read(Register.IRIS_MIN), self._read(Register.IRIS_MAX)
        self._speed = max(self._read(Register.IRIS_SPEED), 1)
        self.info = LensInfo(
            model,
            serial,
            travel or IrisTravel(closed=self._highest, first_light=self._highest, open=self._lowest),
            min_speed=self._read(Register.IRIS_MIN_SPEED),
            max_speed=self._read(Register.IRIS_MAX_SPEED),
            zoom=self._read(Register.ZOOM_POSITION) if capabilities & ~uninitialised & ZOOM_BIT else None,
            simulated=simulated,
        )
        if uninitialised & IRIS_BIT:
            self._initialise()
        self._position = self._read(Register.IRIS_POSITION)

    def set_speed(self, speed: int) -> None:
        if not self.info.min_speed <= speed <= self.info.max_speed:
            raise ValueError(f"speed {speed} is outside {self.info.min_speed} to {self.info.max_speed}")
        if speed == self._speed:
            return  # Writes may wear the lens's memory.
        self._write(Register.IRIS_SPEED, speed)
        self._clock.sleep(0.001)
        self._speed = max(self._read(Register.IRIS_SPEED), 1)
        if self._speed != speed:
            raise DeviceError(f"The lens kept a speed of {self._speed} when asked for {speed}. Try another v_A.")

    def move(self, position: int) -> None:
        if not self._lowest <= position <= self._highest:
            raise ValueError(f"position {position} is outside {self._lowest} to {self._highest}")
        if position == self._position:
            return
        self._write(Register.IRIS_POSITION, position)
        now, duration = self._clock.now(), abs(position - self._position) / self._speed
        self._move = _Move(position, now + duration, now + _patience(duration))

    def moving(self) -> bool:
        move = self._move
        if move is None:
            return False
        now = self._clock.now()
        busy = bool(self._read(Register.BUSY) & IRIS_BIT)
        move.seen_busy |= busy
        # Busy may rise late, or fall between polls, so idle alone does not mean finished.
        if not busy and (move.seen_busy or now >= move.due):
            self._position = self._read(Register.IRIS_POSITION)
            if self._position == move.target:
                self._move = None
                return False
        if now > move.deadline:
            self._move = None
            self._position = self._read(Register.IRIS_POSITION)
            raise DeviceError(f"The iris stalled at {self._position} on its way to {move.target}. Check the lens.")
        return True

    def close(self) -> None:
        self._bridge.close()

    def _initialise(self) -> None:
        self._write(Register.IRIS_INITIALISE, 1)
        deadline = self._clock.now() + _patience(2 * (self._highest - self._lowest) / self._speed)
        while (self._read(Register.BUSY) | self._read(Register.UNINITIALISED)) & IRIS_BIT:
            if self._clock.now() > deadline:
                raise DeviceError("The iris did not finish initialising. Unplug the lens and plug it in again.")
            self._clock.sleep(0.005)

    def _read_bytes(self, register: Register, count: int) -> bytes:
        self._bridge.write(register.to_bytes(2))
        return self._bridge.read(count)

    def _read(self, register: Register) -> int:
        return int.from_bytes(self._read_bytes(register, 2))

    def _write(self, register: Register, value: int) -> None:
        self._bridge.write(register.to_bytes(2) + value.to_bytes(2))


def _patience(duration: float) -> float:
    return 1.5 * duration + 2.0
