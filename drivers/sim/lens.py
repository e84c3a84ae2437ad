"""An emulated CP2112 bridge and lens controller, for the real driver to talk to."""

from collections import deque

from drivers.clock import Clock
from drivers.lenses import cp2112
from drivers.lenses.lensconnect import I2C_ADDRESS, IRIS_BIT, MODEL_BYTES, ZOOM_BIT, Register
from drivers.sim.motor import MAX_SPEED, MIN_SPEED, Motor


class LensController:
    """The registers behind the bridge."""

    def __init__(self, motor: Motor, clock: Clock, initialised: bool = True) -> None:
        self._motor, self._clock, self._initialised = motor, clock, initialised
        self._pointer = 0

    def write(self, data: bytes) -> None:
        self._pointer, value = int.from_bytes(data[:2]), int.from_bytes(data[2:])
        if len(data) == 2:
            return
        if self._pointer == Register.IRIS_POSITION and self._initialised:
            self._motor.command(value, self._clock.now())
        elif self._pointer == Register.IRIS_SPEED and MIN_SPEED <= value <= MAX_SPEED:
            self._motor.speed = value
        elif self._pointer == Register.IRIS_INITIALISE:
            self._motor.command(self._motor.travel.open, self._clock.now() - 0.01)
            self._initialised = True

    def read(self, count: int) -> bytes:
        if self._pointer == Register.MODEL:
            return b"Simulated LensConnect".ljust(MODEL_BYTES, b"\0")[:count]
        motor, now = self._motor, self._clock.now()
        values: dict[int, int] = {
            Register.CAPABILITIES: ZOOM_BIT | IRIS_BIT,
            Register.BUSY: IRIS_BIT * motor.busy(now),
            Register.UNINITIALISED: IRIS_BIT * (not self._initialised),
            Register.ZOOM_POSITION: 1000,
            Register.IRIS_POSITION: round(motor.position(now)),
            Register.IRIS_MIN: min(motor.travel.open, motor.travel.closed),
            Register.IRIS_MAX: max(motor.travel.open, motor.travel.closed),
            Register.IRIS_SPEED: motor.speed,
            Register.IRIS_MIN_SPEED: MIN_SPEED,
            Register.IRIS_MAX_SPEED: MAX_SPEED,
        }
        return values.get(self._pointer, 0).to_bytes(count)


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
