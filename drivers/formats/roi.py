"""A region of interest: the only part of the sensor that sends events."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from drivers.errors import UserError
from drivers.formats.events import EventPacket, Events, Size

MIN_SIDE = 32


@dataclass(frozen=True)
class Roi:
    x: int
    y: int
    width: int
    height: int

    @classmethod
    def parse(cls, text: str) -> Self:
        try:
            return cls(*map(int, text.split(",")))
        except (TypeError, ValueError):
            raise UserError(f"A region must be x,y,width,height in pixels, not '{text}'.") from None

    def __str__(self) -> str:
        return f"{self.x},{self.y},{self.width},{self.height}"

    @property
    def size(self) -> Size:
        return Size(self.width, self.height)

    @property
    def right(self) -> int:
        return self.x + self.width

    @property
    def bottom(self) -> int:
        return self.y + self.height

    def contains(self, other: "Roi") -> bool:
        return self.x <= other.x and self.y <= other.y and other.right <= self.right and other.bottom <= self.bottom

    def check(self, sensor: Size) -> None:
        inside = 0 <= self.x <= sensor.width - self.width and 0 <= self.y <= sensor.height - self.height
        if not inside or min(self.size) < MIN_SIDE:
            raise UserError(f"The region {self} must lie on the {sensor} sensor, with sides of {MIN_SIDE} or more.")

    def holds(self, events: Events) -> np.ndarray:
        # Unsigned, so a coordinate below the corner becomes a large one.
        return (events.x - np.uint16(self.x) < self.width) & (events.y - np.uint16(self.y) < self.height)

    def crop(self, packet: EventPacket) -> EventPacket:
        return replace(packet, events=self.crop_events(packet.events))

    def crop_events(self, events: Events) -> Events:
        """Counts coordinates from the region's corner."""
        t, x, y, p = events[self.holds(events)].columns
        return Events(t, x - np.uint16(self.x), y - np.uint16(self.y), p)

    def cut(self, picture: np.ndarray) -> np.ndarray:
        return picture[self.y : self.y + self.height, self.x : self.x + self.width]
