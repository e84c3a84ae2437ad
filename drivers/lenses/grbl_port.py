"""The serial line to a Grbl 1.1 controller."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import serial

from drivers.clock import Clock
from drivers.errors import DeviceError

_BOOT_TIME = 2.5
_REPLY_TIME = 2.0
_RESET = b"\x18"
_ERRORS = {"9": "it is locked", "20": "it does not know that command", "22": "it has no feed rate"}


class GrblFault(DeviceError):
    """An alarm, a reset or a refused command. The motor is no longer where it is thought to be."""


class GrblSilent(DeviceError):
    """A command got no reply."""


class GrblPort:
    """Opening it moves nothing. Raises OSError or ValueError if the port itself cannot be opened."""

    def __init__(self, port: str, clock: Clock) -> None:
        self._clock, self._received = clock, b""
        self._port = serial.Serial(port, 115_200, timeout=0, write_timeout=_REPLY_TIME, exclusive=True)
        try:
            self.version = self._await_start()
            matches = (re.match(r"\$(\d+)=([\d.]+)", line) for line in self.command("$$"))
            self.settings = {int(match[1]): float(match[2]) for match in matches if match}
        except BaseException:
            self.close()
            raise

    @property
    def is_open(self) -> bool:
        return self._port.is_open

    def close(self) -> None:
        self._port.close()

    def build_options(self) -> str:
        """Returns a letter for each option that the firmware was built with."""
        try:
            found = re.search(r"\[OPT:([^,\]]*)", "".join(self.command("$I")))
        except GrblFault:
            return ""
        return found[1] if found else ""

    def command(self, text: str, timeout: float = _REPLY_TIME) -> list[str]:
        """Returns the lines that came before its `ok`."""
        self.write(f"{text}\n".encode())
        lines: list[str] = []
        deadline = self._clock.now() + timeout
        while self._clock.now() < deadline:
            for line in self.lines():
                if line == "ok":
                    return lines
                lines.append(line)
            self._clock.sleep(0.0005)
        raise GrblSilent(f"Grbl did not answer `{text}`. Check its cable.")

    def lines(self) -> Iterator[str]:
        for line in self._raw_lines():
            if line.startswith("ALARM:") or "Grbl " in line:
                raise GrblFault(f"Grbl lost the iris's position ({line if line.startswith('ALARM:') else 'a reset'}).")
            if line.startswith("error:"):
                reason = _ERRORS.get(line.removeprefix("error:"), "see its list of error codes")
                raise GrblFault(f"Grbl refused a command with {line}: {reason}.")
            yield line

    def write(self, data: bytes) -> None:
        with self._connected():
            self._port.write(data)

    def reset(self) -> None:
        self.write(_RESET)

    def _await_start(self) -> str:
        # Opening the port resets most boards. One that it does not reset gets the same from a reset byte.
        if not (banner := self._await_banner()):
            self.reset()
            banner = self._await_banner()
        if not banner:
            raise DeviceError(f"No Grbl controller answers on {self._port.port}. Check the port and its power.")
        if not banner.startswith("Grbl 1.1"):
            raise DeviceError(f"The controller runs {banner}, and this driver needs Grbl 1.1.")
        return banner

    def _await_banner(self) -> str | None:
        deadline = self._clock.now() + _BOOT_TIME
        while self._clock.now() < deadline:
            for line in self._raw_lines():
                if banner := re.search(r"Grbl \S+", line):
                    return banner[0]
            self._clock.sleep(0.01)
        return None

    def _raw_lines(self) -> Iterator[str]:
        with self._connected():
            self._received += self._port.read(4096)
        while b"\n" in self._received:
            line, self._received = self._received.split(b"\n", 1)
            yield line.decode("ascii", "replace").strip()

    @contextmanager
    def _connected(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise DeviceError("The iris's controller is disconnected. Check its USB cable.") from error
