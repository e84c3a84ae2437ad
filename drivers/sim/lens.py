"""An emulated CP2112 bridge and lens controller, for the real driver to talk to."""

from collections import deque

from drivers.clock import Clock
from drivers.lenses import cp2112
from drivers.lenses.registers import I2C_ADDRESS, MODEL_BYTES, Field, General, RegisterBlock
from drivers.sim.motor import AXIS_TRAVEL, MAX_SPEED, MIN_SPEED, Motor


class LensController:
    """The registers behind the bridge. The zoom moves, but the simulated optics ignore it."""

    def __init__(self, iris: Motor, clock: Clock, initialised: bool = True, focus: Motor | None = None) -> None:
        self.kelvin = 303
        self._clock = clock
        self._motors = {block: Motor(AXIS_TRAVEL) for block in RegisterBlock}
        self._motors |= {RegisterBlock.IRIS: iris, RegisterBlock.FOCUS: focus or Motor(AXIS_TRAVEL)}
        self._uninitialised = 0 if initialised else sum(block.bit for block in RegisterBlock)
        self._backlash = self._moves = self._pointer = 0

    def write(self, data: bytes) -> None:
        self._pointer, value = int.from_bytes(data[:2]), int.from_bytes(data[2:])
        if len(data) == 2:
            return
        block, field = RegisterBlock(self._pointer & 0xF000), self._pointer & 0xFF
        motor, now = self._motors[block], self._clock.now()
        if field == Field.POSITION and not self._uninitialised & block.bit:
            motor.command(value, now)
            self._moves += 1
        elif field == Field.SPEED and MIN_SPEED <= value <= MAX_SPEED:
            motor.speed = value
        elif field == Field.BACKLASH:
            self._backlash = value
        elif field == Field.INITIALISE:
            motor.command(motor.ends[0], now - motor.delay)
            self._uninitialised &= ~block.bit

    def read(self, count: int) -> bytes:
        if self._pointer == General.MODEL:
            return b"Simulated LensConnect".ljust(MODEL_BYTES, b"\0")[:count]
        now = self._clock.now()
        if self._pointer < RegisterBlock.ZOOM:
            values: dict[int, int] = {
                General.CAPABILITIES: sum(block.bit for block in RegisterBlock),
                General.BUSY: sum(block.bit for block, motor in self._motors.items() if motor.busy(now)),
                General.UNINITIALISED: self._uninitialised,
                General.KELVIN: self.kelvin,
                General.LOWEST_KELVIN: 263,
                General.HIGHEST_KELVIN: 323,
            }
        else:
            motor = self._motors[RegisterBlock(self._pointer & 0xF000)]
            values = {
                Field.POSITION: round(motor.position(now)),
                Field.BACKLASH: self._backlash,
                **dict.fromkeys((Field.MECHANICAL_MIN, Field.POSITION_MIN), motor.ends[0]),
                **dict.fromkeys((Field.MECHANICAL_MAX, Field.POSITION_MAX), motor.ends[1]),
                Field.SPEED: motor.speed,
                Field.MIN_SPEED: MIN_SPEED,
                Field.MAX_SPEED: MAX_SPEED,
                Field.COUNT: self._moves,
                Field.MAX_COUNT: 1_000_000,
            }
        return values.get(self._pointer & 0xFF, 0).to_bytes(count)


class EmulatedBridge:
    """Stands where hidapi's device would."""

    def __init__(self, controller: LensController) -> None:
        self.plugged_in = True
        self._controller = controller
        self._status = cp2112.IDLE
        self._received = b""
        self._replies = deque([bytes([cp2112.READ_DATA, cp2112.IDLE, 0])], maxlen=64)  # Erratum E111's stray report.

    def write(self, report: bytes) -> int:
        self._check_cable()
        kind = report[0]
        if kind in (cp2112.WRITE, cp2112.READ) and report[1] != I2C_ADDRESS:
            self._status = cp2112.FAILED
        elif kind == cp2112.WRITE:
            self._controller.write(report[3 : 3 + report[2]])
            self._status = cp2112.DONE
        elif kind == cp2112.READ:
            self._received = self._controller.read(int.from_bytes(report[2:4]))
            self._status = cp2112.DONE
        elif kind == cp2112.ASK_STATUS:
            self._replies.append(bytes([cp2112.STATUS, self._status, 5, 0, 0, 0, len(self._received)]))
            self._status = cp2112.IDLE  # The end of a transfer is reported once.
        elif kind == cp2112.SEND_READ_DATA and self._received:
            self._replies.append(bytes([cp2112.READ_DATA, cp2112.DONE, len(self._received)]) + self._received)
            self._received = b""
        return len(report)

    def read(self, length: int, timeout_ms: int) -> list[int]:
        self._check_cable()
        return list(self._replies.popleft().ljust(length, b"\0")) if self._replies else []

    def get_feature_report(self, report_id: int, length: int) -> list[int]:
        self._check_cable()
        return [report_id, cp2112.PART_NUMBER, 3]

    def send_feature_report(self, report: bytes) -> int:
        self._check_cable()
        return len(report)

    def close(self) -> None:
        self.plugged_in = False

    def _check_cable(self) -> None:
        if not self.plugged_in:
            raise OSError("read error")
