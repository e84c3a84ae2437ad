"""What such recordings have in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from drivers.ahead import ahead
from drivers.errors import FormatError
from drivers.events.batch import TRIGGER, Batch, Events, Size
from drivers.events.files import Bookmark
from drivers.events.header import MAX_SIDE
from drivers.limits import MOST_PICTURE_BYTES, check_size


class Footage(ABC):
    """Reads as an EventFile does, but only from its start."""

    encoding: str
    gamma: float  # Of its pictures: 1 if they are linear in light.
    window: int  # How many frames the paper puts between two keyframes.
    size: Size
    frame_times: list[int]
    exposure_spans: list[tuple[int, int]] | None = None
    bayer: str | None = None  # Its colour filter, by rows.

    @abstractmethod
    def pictures(self) -> Iterator[np.ndarray]:
        """Yields one 8-bit grey picture for each of `frame_times`."""

    def originals(self) -> Iterator[np.ndarray]:
        """The same, but RGB where the recording is."""
        return self.pictures()

    @property
    def exposures(self) -> list[tuple[int, int]]:
        """Each picture's start and end, or its instant twice."""
        return self.exposure_spans or [(t_us, t_us) for t_us in self.frame_times]

    @abstractmethod
    def events(self) -> Iterator[Events]: ...

    @property
    def instants(self) -> list[int] | None:
        """The times that it asks for frames at, if it has its own."""
        return None

    def read(self, start: Bookmark | None = None) -> Iterator[tuple[Batch, Bookmark]]:
        for events in ahead(self.events()):
            inside = (events.x < self.size.width) & (events.y < self.size.height)
            kept = events if inside.all() else events[inside]
            until_us = int(kept.t.max(initial=-1))
            yield Batch(kept, np.empty(0, TRIGGER), until_us, len(events) - len(kept)), Bookmark(until_us)

    def progress(self, place: Bookmark) -> float:
        return float(np.interp(place.offset, [self.frame_times[0], self.frame_times[-1] + 1], [0, 1]))


def make_events(t_us: np.ndarray, x: np.ndarray, y: np.ndarray, polarity: np.ndarray) -> Events:
    """Takes columns of any number type, with OFF as 0 or as -1."""
    # A negative coordinate becomes one beyond any sensor.
    x, y = (np.where((side < 0) | (side > MAX_SIDE), MAX_SIDE, side).astype(np.uint16) for side in (x, y))
    return Events(np.array(t_us, np.int64), x, y, (polarity > 0).astype(np.uint8))


def read_grey(path: Path) -> np.ndarray:
    data = np.fromfile(check_size(path, MOST_PICTURE_BYTES), np.uint8)
    too_large = FormatError(f"{path} is larger than {MAX_SIDE} pixels on a side, which no supported sensor is.")
    if data[12:16].tobytes() == b"IHDR" and len(data) > 24 and data[16:24].view(">u4").max() > MAX_SIDE:
        raise too_large  # A small PNG can unpack to gigabytes.
    picture = cv2.imdecode(data, cv2.IMREAD_GRAYSCALE) if len(data) else None
    if picture is None:
        raise FormatError(f"Cannot read {path} as a picture. Restore it from a copy.")
    if max(picture.shape) > MAX_SIDE:
        raise too_large
    return picture
