"""Drives a Computar LensConnect lens."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace

from drivers import usb
from drivers.clock import Clock
from drivers.errors import DeviceError, UserError
from drivers.lenses.base import Axis, IrisTravel, Lens, LensHealth, LensInfo, move_timeout
from drivers.lenses.cp2112 import Cp2112, HidDevice
from drivers.lenses.registers import I2C_ADDRESS, MODEL_BYTES, Field, General, RegisterBlock, Registers

_ZERO_CELSIUS = 273


@dataclass
class _Move:
    target: int
    due: float
    deadline: float
    seen_busy: bool = False


class _Motor:
    def __init__(self, registers: Registers, block: RegisterBlock, clock: Clock, initialised: bool) -> None:
        self._registers, self._block, self._clock = registers, block, clock
        self._name = block.name.lower()
        # The vendor's program offers a different pair as the zoom's range.
        ends = (
            (Field.POSITION_MIN, Field.POSITION_MAX)
            if block is RegisterBlock.ZOOM
            else (Field.MECHANICAL_MIN, Field.MECHANICAL_MAX)
        )
        self.lowest, self.highest = map(self.read, ends)
        self.speed = max(self.read(Field.SPEED), 1)
        self.position = self.read(Field.POSITION) if initialised else None
        self._move: _Move | None = None

    def read(self, field: Field, count: int = 2) -> int:
        return self._registers.read(self._block + field, count)

    def write(self, field: Field, value: int, took_effect: Callable[[], bool] = lambda: False) -> None:
        self._registers.write(self._block + field, value, took_effect)

    def initialise(self) -> None:
        """Waits for the motor, which may sweep its whole range."""
        self.write(Field.INITIALISE, 1, lambda: self._flag(General.BUSY) or not self._flag(General.UNINITIALISED))
        deadline = self._clock.now() + move_timeout(2 * (self.highest - self.lowest) / self.speed)
        while self._flag(General.BUSY) or self._flag(General.UNINITIALISED):
            if self._clock.now() > deadline:
                raise DeviceError(
                    f"The {self._name} did not finish initialising. Unplug the lens and plug it in again."
                )
            self._clock.sleep(0.005)
        self.position = self.read(Field.POSITION)

    def move(self, target: int) -> None:
        assert self.position is not None
        if target != self.position:
            # What a busy motor makes of a new target is not known, so it is sent again only if nothing has moved.
            self.write(Field.POSITION, target, self._has_moved)
            now, duration = self._clock.now(), abs(target - self.position) / self.speed
            self._move = _Move(target, now + duration, now + move_timeout(duration))

    def moving(self) -> bool:
        move = self._move
        if move is None:
            return False
        now, busy = self._clock.now(), self._flag(General.BUSY)
        move.seen_busy |= busy
        # Busy may rise late, or fall between polls, so idle alone does not mean finished.
        if now > move.deadline or (not busy and (move.seen_busy or now >= move.due)):
            self.position = self.read(Field.POSITION)
            if self.position == move.target and not busy:
                self._move = None
            elif now > move.deadline:
                self._move = None
                raise DeviceError(
                    f"The {self._name} stalled at {self.position} on its way to {move.target}. Check the lens."
                )
        return self._move is not None

    def _has_moved(self) -> bool:
        return self._flag(General.BUSY) or self.read(Field.POSITION) != self.position

    def _flag(self, register: General) -> bool:
        return bool(self._registers.read(register) & self._block.bit)


class LensConnect(Lens):
    """Initialises the iris if it needs it. Zoom and focus stay as they are until they are asked to move."""

    def __init__(self, device: HidDevice, serial: str, clock: Clock, read_pause: float = 0.0) -> None:
        self._clock = clock
        self._registers = registers = Registers(Cp2112(device, I2C_ADDRESS, clock, read_pause), self._report_slow)
        model = registers.read_bytes(General.MODEL, MODEL_BYTES).decode("ascii", "replace").strip("\0 ")
        present, uninitialised = registers.read(General.CAPABILITIES), registers.read(General.UNINITIALISED)
        self._axes = {
            block.name.lower(): _Motor(registers, block, clock, not uninitialised & block.bit)
            for block in RegisterBlock
            if present & block.bit
        }
        if "iris" not in self._axes:
            raise DeviceError(f"The lens {model} has no motorised iris. Use --lens manual.")
        self._iris = iris = self._axes.pop("iris")
        if iris.position is None:
            iris.initialise()
        self._speed = iris.speed
        self.info = LensInfo(
            backend="lensconnect",
            model=model,
            serial=serial,
            travel=IrisTravel(closed=iris.highest, first_light=iris.highest, open=iris.lowest),
            iris_range=(iris.lowest, iris.highest),
            min_speed=max(iris.read(Field.MIN_SPEED), 1),
            max_speed=iris.read(Field.MAX_SPEED),
            axes=self._describe_axes(),
            backlash=bool(iris.read(Field.BACKLASH)),
        )

    def moving(self) -> bool:
        moving = self._iris.moving() or any(motor.moving() for motor in self._axes.values())
        if not moving and (axes := self._describe_axes()) != self.info.axes:
            self.info = replace(self.info, axes=axes)
        return moving

    def move_axis(self, name: str, position: int) -> None:
        if not (motor := self._axes.get(name)):
            return super().move_axis(name, position)
        if not motor.lowest <= position <= motor.highest:
            raise UserError(f"The {name} must be from {motor.lowest} to {motor.highest}, not {position}.")
        if motor.position is None:
            motor.initialise()
        return motor.move(position)

    def set_backlash(self, on: bool) -> None:
        self._iris.write(Field.BACKLASH, int(on))
        self.info = replace(self.info, backlash=on)

    def health(self) -> LensHealth:
        registers = (General.KELVIN, General.LOWEST_KELVIN, General.HIGHEST_KELVIN)
        now, lowest, highest = (self._registers.read(register) - _ZERO_CELSIUS for register in registers)
        return LensHealth(now, (lowest, highest), self._iris.read(Field.COUNT, 4), self._iris.read(Field.MAX_COUNT, 4))

    def close(self) -> None:
        self._registers.close()

    def set_speed(self, speed: int) -> None:
        super().set_speed(speed)
        iris = self._iris
        if speed == iris.speed:
            return  # Writes may wear the lens's memory.
        iris.write(Field.SPEED, speed)
        self._clock.sleep(0.001)
        iris.speed = max(iris.read(Field.SPEED), 1)
        if iris.speed != speed:
            raise DeviceError(f"The lens kept a speed of {iris.speed} when asked for {speed}. Try another v_A.")

    def _move(self, position: int) -> None:
        self._iris.move(position)

    def _report_slow(self, address: int, repeats: int) -> None:
        if self.on_slow_reply:
            self.on_slow_reply({"register": f"{address:04X}", "repeats": repeats})

    def _describe_axes(self) -> dict[str, Axis]:
        return {name: Axis(motor.lowest, motor.highest, motor.position) for name, motor in self._axes.items()}


def attached_lenses() -> dict[str, bytes]:
    """Returns hidapi's paths by USB serial."""
    import hid

    found = hid.enumerate(usb.LENSCONNECT.vendor, usb.LENSCONNECT.products[0])
    return {entry["serial_number"] or "": entry["path"] for entry in found}


def open_device(path: bytes) -> HidDevice:
    import hid

    device = hid.device()
    try:
        device.open_path(path)
    except OSError:
        raise DeviceError("Cannot open the lens. Run `ae2vid-capture doctor` to see why.") from None
    return device


def open_lensconnect(serial: str | None, clock: Clock, read_pause: float = 0.0) -> LensConnect:
    lenses = attached_lenses()
    if not lenses:
        raise DeviceError("No LensConnect lens is attached. Plug it in, or use --lens grbl or --lens manual.")
    if serial is None and len(lenses) == 1:
        (serial,) = lenses
    if serial not in lenses:
        raise DeviceError(f"Choose a lens with --lens-serial. These are attached: {', '.join(lenses)}.")
    with ExitStack() as on_failure:
        device = open_device(lenses[serial])
        on_failure.callback(device.close)
        lens = LensConnect(device, serial, clock, read_pause)
        on_failure.pop_all()
    return lens
