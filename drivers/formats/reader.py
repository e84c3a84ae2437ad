"""What every reader of a recording offers."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from drivers.formats.events import EventPacket, Size


class Bookmark(NamedTuple):
    """A place from which reading can resume."""

    offset: int = 0  # In the reader's own measure: bytes, events or messages.
    t_us: int = -1


class EventReader(ABC):
    """Streams a recording in bounded memory, as often as asked."""

    encoding: str
    size: Size

    def __init__(self, path: Path) -> None:
        self.path = path
        self.header: dict[str, str] = {}  # Prophesee's fields, where the file has them.
        self.notes: list[str] = []  # For the user: what was assumed or left out. Some come only while reading.

    @abstractmethod
    def read(self, start: Bookmark | None = None) -> Iterator[tuple[EventPacket, Bookmark]]:
        """Yields each chunk's events, with the place that follows them."""

    @abstractmethod
    def progress(self, place: Bookmark) -> float: ...

    def note(self, sentence: str) -> None:
        """Says it once, however often the recording is read."""
        if sentence not in self.notes:
            self.notes.append(sentence)
