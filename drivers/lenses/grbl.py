"""A manual iris ring, turned by a stepper on the X axis of a Grbl 1.1 controller.

Grbl cannot tell where the ring is. It must be fully open when the port opens, or homing must take it there, and
closing the driver returns it there.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import serial

from drivers.clock import Clock
from drivers.errors import DeviceError, UserError
from drivers.lenses.base import IrisTravel, Lens, LensInfo, move_timeout

_STEPS = 1000  # Positions count from 0, open, to this.
_BOOT_TIME = 2.5
_REPLY_TIME = 2.0
_HOMING_TIME = 60.0
_RESET = b"\x18"
_ERRORS = {"9": "it is locked", "20": "it does not know that command", "22": "it has no feed rate"}


def check_options(port: str | None, travel: float | None) -> tuple[str, float]:
    if not (port and travel):
        raise UserError("A Grbl iris needs --port, and --travel: the distance from open to closed in Grbl's units.")
    if not 0.1 <= abs(travel) <= 10_000:
        raise UserError(f"The iris's travel must be 0.1 to 10000 of Grbl's units, not {travel:g}.")
    return port, travel


class GrblIris(Lens):
    def __init__(self, port: str, travel: float, clock: Clock) -> None:
        """`travel` is the distance from open to closed in Grbl's units, negative if it closes towards -X."""
        check_options(port, travel)
        self._clock, self._unit = clock, travel / _STEPS
        self._received = b""
        self._position = 0
        self._lost: DeviceError | None = None  # After this, a move could run the ring into its stop.
        self._deadline: float | None = None
        try:
            self._port = serial.Serial(port, 115_200, timeout=0, write_timeout=_REPLY_TIME, exclusive=True)
        except (OSError, ValueError) as error:
            raise DeviceError(f"Cannot open {port} ({error}). Run `ae2vid-capture doctor --port {port}`.") from None
        try:
            version, settings = self._start()
        except BaseException:
            self._port.close()
            raise
        self._acceleration = settings["120"] / abs(self._unit)
        self._speed = fastest = max(int(settings["110"] / 60 / abs(self._unit)), 1)
        ramps = min(fastest / self._acceleration, 2 * (_STEPS / 4 / self._acceleration) ** 0.5)
        iris = IrisTravel(closed=_STEPS, first_light=_STEPS, open=0, overhead=ramps)
        self.info = LensInfo("grbl", version, port, iris, (0, _STEPS), max(fastest // 50, 1), fastest)

    def moving(self) -> bool:
        if self._deadline is None:
            return False
        deadline, self._deadline = self._deadline, None
        if "ok" in self._lines():
            return False
        if self._clock.now() > deadline:
            raise self._lose("The iris stalled: Grbl did not finish its move.")
        self._deadline = deadline
        return True

    def close(self) -> None:
        if not self._port.is_open:
            return
        with self._port, suppress(DeviceError):
            self.park(0, self._clock)

    def _move(self, position: int) -> None:
        if self._lost:
            raise self._lost
        if position == self._position:
            return
        self._command(f"G1 X{position * self._unit + 0:.4f} F{self._speed * abs(self._unit) * 60:.2f}")
        self._write(b"G4 P0.01\n")  # The move's own `ok` means queued. This one's means stopped.
        duration = abs(position - self._position) / self._speed + self._speed / self._acceleration
        self._position, self._deadline = position, self._clock.now() + move_timeout(duration)

    def _start(self) -> tuple[str, dict[str, float]]:
        # Opening the port resets most boards. One that it does not reset gets the same from a reset byte.
        if not (banner := self._await_banner()):
            self._write(_RESET)
            banner = self._await_banner()
        if not banner:
            raise DeviceError(f"No Grbl controller answers on {self._port.port}. Check the port and its power.")
        if not banner.startswith("Grbl 1.1"):
            raise DeviceError(f"The controller runs {banner}, and this driver needs Grbl 1.1.")
        lines = self._command("$$")
        settings = {match[1]: float(match[2]) for line in lines if (match := re.match(r"\$(\d+)=([\d.]+)", line))}
        if not (settings.get("110") and settings.get("120")):
            raise DeviceError("Grbl has no top rate or acceleration for X. Set $110 and $120.")
        self._command("$H" if settings.get("22") else "$X", _HOMING_TIME)
        self._command("G21 G90")
        self._command("G92 X0")
        return banner, settings

    def _await_banner(self) -> str | None:
        deadline = self._clock.now() + _BOOT_TIME
        while self._clock.now() < deadline:
            for line in self._raw_lines():
                if banner := re.search(r"Grbl \S+", line):
                    return banner[0]
            self._clock.sleep(0.01)
        return None

    def _command(self, text: str, timeout: float = _REPLY_TIME) -> list[str]:
        """Returns the lines that came before its `ok`."""
        self._write(f"{text}\n".encode())
        lines: list[str] = []
        deadline = self._clock.now() + timeout
        while self._clock.now() < deadline:
            for line in self._lines():
                if line == "ok":
                    return lines
                lines.append(line)
            self._clock.sleep(0.0005)
        raise DeviceError(f"Grbl did not answer `{text}`. Check its cable.")

    def _lines(self) -> Iterator[str]:
        for line in self._raw_lines():
            if line.startswith("ALARM:") or "Grbl " in line:
                cause = line if line.startswith("ALARM:") else "a reset"
                raise self._lose(f"Grbl lost the iris's position ({cause}).")
            if line.startswith("error:"):
                reason = _ERRORS.get(line.removeprefix("error:"), "see its list of error codes")
                raise self._lose(f"Grbl refused a command with {line}: {reason}.")
            yield line

    def _lose(self, cause: str) -> DeviceError:
        self._lost = DeviceError(f"{cause} Open the ring fully and reconnect.")
        return self._lost

    def _raw_lines(self) -> Iterator[str]:
        with self._connected():
            self._received += self._port.read(4096)
        while b"\n" in self._received:
            line, self._received = self._received.split(b"\n", 1)
            yield line.decode("ascii", "replace").strip()

    def _write(self, data: bytes) -> None:
        with self._connected():
            self._port.write(data)

    @contextmanager
    def _connected(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise DeviceError("The iris's controller is disconnected. Check its USB cable.") from error
