"""Decodes the records of a DAT file."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
from numba import njit

from drivers.errors import FormatError
from drivers.formats.decoder import TRUSTED_STEP_US, Decoder
from drivers.formats.events import TRIGGER, EventPacket, Events
from drivers.formats.header import read_header
from drivers.limits import MAX_TIME_LIST_BYTES, check_size

_WRAP_US = 1 << 32


@njit(nogil=True, cache=True)
def _extend(t: np.ndarray, count: int, previous: int) -> int:
    """Adds the overflows, which come every 71.6 minutes, and mends a lone corrupt time. Returns the last one."""
    for index in range(count):
        step = t[index] - previous % _WRAP_US
        onward = (t[index + 1] - previous) % _WRAP_US if index + 1 < len(t) else _WRAP_US
        if previous < 0:
            previous = t[index]
        elif abs(step) <= TRUSTED_STEP_US or onward >= step % _WRAP_US:
            previous += step + _WRAP_US * (step < -0xF0000000)
        t[index] = previous
    return previous


class DatDecoder(Decoder):
    word = np.dtype([("t", "<u4"), ("address", "<u4")])
    x_bits, y_bits = 14, 14

    def _decode(self, words: np.ndarray, last: bool) -> tuple[int, EventPacket]:
        used = len(words) if last else max(len(words) - 1, 0)  # Each time is checked against the next.
        t, address = words["t"].astype(np.int64), words["address"][:used]
        self._clock_us = _extend(t, used, self._clock_us)
        x = (address & ((1 << self.x_bits) - 1)).astype(np.uint16)
        y = (address >> self.x_bits & ((1 << self.y_bits) - 1)).astype(np.uint16)
        events = Events(t[:used], x, y, (address >> (self.x_bits + self.y_bits) & 1).astype(np.uint8))
        packet = self._on_sensor(EventPacket(events, np.empty(0, TRIGGER), -1))
        return used, replace(packet, until_us=int(packet.events.t[-1])) if len(packet.events) else packet


class OldDatDecoder(DatDecoder):
    """The layout before version 2."""

    x_bits, y_bits = 9, 8


def dat_triggers_path(events_path: Path) -> Path:
    """Triggers have a file of their own, beside `*_cd.dat` or `*_td.dat`."""
    return events_path.with_name(re.sub(r"(_cd|_td)?$", "_trigger.dat", events_path.stem, count=1))


def read_dat_triggers(events_path: Path) -> np.ndarray | None:
    if not (path := dat_triggers_path(events_path)).is_file():
        return None
    with check_size(path, MAX_TIME_LIST_BYTES).open("rb") as file:
        read_header(file)
        if file.read(2) != b"\x0e\x08":
            raise FormatError(f"{path.name} beside it is not a DAT file of triggers. Move that away")
        records = np.fromfile(file, DatDecoder.word)
    triggers = np.empty(len(records), TRIGGER)
    _extend(t := records["t"].astype(np.int64), max(len(t) - 1, 0), -1)
    if len(t) > 1:  # No later time bears out the last.
        t[-1] = t[-2] + (t[-1] - t[-2]) % _WRAP_US
    triggers["t"], triggers["rising"], triggers["channel"] = t, records["address"] & 1, records["address"] >> 26
    return triggers
