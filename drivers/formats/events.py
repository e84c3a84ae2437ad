"""Decoded events, as columns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np

Columns = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]  # t, x, y and p, as compiled loops take them.
TRIGGER = np.dtype([("t", np.int64), ("rising", np.uint8), ("channel", np.uint8)])


class Size(NamedTuple):
    width: int
    height: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.width

    @property
    def pixels(self) -> int:
        return self.width * self.height

    def __str__(self) -> str:
        return f"{self.width}×{self.height}"


@dataclass(frozen=True, slots=True)
class Events:
    t: np.ndarray  # int64, microseconds on the sensor's clock
    x: np.ndarray  # uint16
    y: np.ndarray  # uint16
    p: np.ndarray  # uint8, 1 for brighter

    @staticmethod
    def allocate(count: int = 0) -> Events:
        return Events(*(np.empty(count, dtype) for dtype in (np.int64, np.uint16, np.uint16, np.uint8)))

    @staticmethod
    def join(parts: Sequence[Events]) -> Events:
        if len(parts) <= 1:
            return parts[0] if parts else Events.allocate()
        return Events(*(np.concatenate(column) for column in zip(*(part.columns for part in parts), strict=True)))

    @property
    def columns(self) -> Columns:
        return self.t, self.x, self.y, self.p

    def __len__(self) -> int:
        return len(self.t)

    def __getitem__(self, index: slice | np.ndarray) -> Events:
        return Events(self.t[index], self.x[index], self.y[index], self.p[index])

    def split(self, t_us: int) -> tuple[Events, Events]:
        """Returns the events before `t_us` and the rest. They must be in time order."""
        cut = int(self.t.searchsorted(t_us))
        return self[:cut], self[cut:]


class LossKind(IntEnum):
    GAP = 0  # The time words break off in a busy stream.
    DROPPED = 1  # By the IMX636's rate controller, as its own counters tell.
    LOST = 2  # The sensor counted out other events than the file has.
    CHECKSUM = 3
    HEADER = 4  # It fails its checksum.
    UNREADABLE = 5  # The file is cut off, or damaged from here on.
    DISORDER = 6  # Its times step back.
    CUT = 7  # An export left it out, as the take's labels asked.
    INHERITED = 8  # The take that it was exported from had other damage there.


class Loss(NamedTuple):
    """A span in which the stream is not what the pixels sent."""

    kind: LossKind
    start_us: int
    end_us: int
    events: int = 0  # How many are missing, where that is known.


@dataclass(frozen=True, slots=True)
class EventPacket:
    """What one chunk of bytes held."""

    events: Events
    triggers: np.ndarray
    until_us: int  # The stream has got at least this far, even without events; -1 before its first time word.
    out_of_range: int = 0  # Events dropped because they lie outside the sensor.
    time_jumps: int = 0  # Breaks in EVT3's steady count of time. From a camera, each is lost data.
    losses: tuple[Loss, ...] = ()
