"""A Grbl 1.1 controller on a pseudo-terminal, run by the sleeps of a virtual clock."""

import os
import re
import select

import pytest

from drivers.clock import VirtualClock


class Grbl(VirtualClock):
    def __init__(self, resets_on_open=True, homing=False, build="x only", banner="Grbl 1.1h ['$' for help]"):
        """A `build` is "stock", which homes Z first, "x only", or "single axis", which adds $HX."""
        if not hasattr(os, "openpty"):
            pytest.skip("this system has no pseudo-terminals")
        super().__init__()
        self.build = build
        self._terminal, self._other_end = os.openpty()
        import tty

        tty.setraw(self._other_end)
        self.port = os.ttyname(self._other_end)
        self.lines, self.x, self.jammed = [], 0.0, False
        self.settings = {"1": 255, "22": int(homing), "100": 250.0, "110": 3000.0, "120": 4000.0}
        self._banner, self._received, self._still_at = banner, b"", 0.0
        self._boots_at = 1.5 if resets_on_open else None
        self._dwelling = self._locked = False

    def say(self, *lines):
        os.write(self._terminal, "".join(f"{line}\r\n" for line in lines).encode())
        select.select([self._other_end], [], [], 5)  # The terminal hands data over in the background.

    def unplug(self):
        if self._terminal is not None:
            os.close(self._terminal)
            os.close(self._other_end)
            self._terminal = None

    def sleep(self, seconds):
        super().sleep(seconds)
        if self._terminal is None:
            return
        while select.select([self._terminal], [], [], 0)[0]:
            self._received += os.read(self._terminal, 1024)
        if b"\x18" in self._received:
            self._boots_at = self.now() + 0.1
        if self._boots_at is not None:
            self._received = b""  # The bootloader swallows it.
            if self.now() >= self._boots_at:
                self._boots_at, self._locked = None, bool(self.settings["22"])
                self.say("", self._banner, *["[MSG:'$H'|'$X' to unlock]"] * self._locked)
        if self._dwelling and self.now() >= self._still_at + 0.01 and not self.jammed:
            self._dwelling = False
            self.say("ok")
        while b"\n" in self._received and not self._dwelling:
            line, self._received = self._received.split(b"\n", 1)
            self._obey(line.decode())

    def _obey(self, line):
        self.lines.append(line)
        if line == "$$":
            self.say(*(f"${key}={value}" for key, value in self.settings.items()), "ok")
        elif line == "$I":
            self.say("[VER:1.1h.20190830:]", f"[OPT:V{'H' * (self.build == 'single axis')},15,128]", "ok")
        elif line == "$H" and self.build != "x only":
            self.say("ALARM:9")
        elif line in ("$X", "$H") or (line == "$HX" and self.build == "single axis"):
            self._locked = False
            self.say("ok")
        elif self._locked:
            self.say("error:9")
        elif move := re.fullmatch(r"G1 X(-?[\d.]+) F([\d.]+)", line):
            self._still_at = self.now() + abs(float(move[1]) - self.x) / (float(move[2]) / 60)
            self.x = float(move[1])
            self.say("[MSG:Anything, at any time]", "ok")
        elif line == "G4 P0.01":
            self._dwelling = True
        else:
            self.say("ok" if line in ("G21 G90", "G92 X0") else "error:20")
