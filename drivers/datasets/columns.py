"""Events as plain columns of numbers, under the names that people give them."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from drivers.datasets.containers import ContainerReader, Unreadable, make_events, make_packet
from drivers.datasets.time_units import UNIT_NAMES, TimeSample, choose_unit, named_unit, to_us
from drivers.errors import FormatError
from drivers.formats.events import TRIGGER, Columns, EventPacket, Size
from drivers.formats.reader import Bookmark

_NAMES = (
    ("t", "ts", "time", "times", "timestamp", "timestamps"),
    ("x", "xs"),
    ("y", "ys"),
    ("p", "ps", "pol", "pols", "polarity", "polarities", "on"),
)


def find_columns(titles: Iterable[str]) -> list[str] | None:
    """Returns the titles of t, x, y and p, if all are there. `events_x`, `T` and `t_us` count too."""
    bare = {}
    for title in titles:
        words = [word for word in re.findall(r"[^\W_]+", title.lower()) if word not in ("event", "events")]
        bare["".join(words[:-1] if len(words) > 1 and named_unit(title) else words)] = title
    found = [next((bare[name] for name in names if name in bare), None) for names in _NAMES]
    return None if None in found else [title for title in found if title]


class Table(ABC):
    """Its times are in the file's own unit."""

    path: Path
    end: int  # The offset that follows the last chunk.
    unit: str | None = None  # If the file states them.
    sensor: Size | None = None

    @abstractmethod
    def chunks(self, offset: int = 0) -> Iterator[tuple[Columns, int]]:
        """Yields the columns after `offset`, each with the offset of its end."""

    def coordinates(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        return ((x, y) for (_, x, y, _), _ in self.chunks())

    def sample(self) -> TimeSample:
        """Takes the rest of the file to be as busy as its start."""
        try:
            t, offset = next(((columns[0], offset) for columns, offset in self.chunks() if len(columns[0])), (None, 0))
        except Unreadable as error:
            raise error.refusal(self.path) from None
        if t is None:
            return TimeSample(np.zeros(0), 0, 0)
        # Between percentiles, so that neither stale events nor a corrupt time count.
        early, late = np.percentile(np.nan_to_num(t.astype(np.float64)), [5, 95], method="nearest")
        return TimeSample(t, (float(late) - float(early)) / 0.9 * self.end / offset, len(t) * self.end / offset)


class ArrayTable(Table):
    """Four arrays, or one with named fields, or one of N×4."""

    names: list[str]
    fields: list[str] | None = None

    @abstractmethod
    def _pieces(self, names: list[str], offset: int) -> Iterator[tuple[Sequence[np.ndarray], int]]:
        """Yields the same rows of each of those arrays, with the offset of their end."""

    def chunks(self, offset: int = 0) -> Iterator[tuple[Columns, int]]:
        for parts, end in self._pieces(self.names, offset):
            if len(parts) == 1:
                parts = [parts[0][name] for name in self.fields] if self.fields else [*parts[0].reshape(-1, 4).T]
            t, x, y, p = (part.reshape(-1) for part in parts)
            if any(column.dtype.kind not in "biuf" or len(column) != len(t) for column in (t, x, y, p)):
                raise not_a_table(self.path, "it holds a value that is not a number")
            yield (t, x, y, p), end

    def coordinates(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        if len(self.names) == 1:
            return super().coordinates()
        return ((x.ravel(), y.ravel()) for (x, y), _ in self._pieces(self.names[1:3], 0))


def not_a_table(path: Path, cause: object) -> FormatError:
    return FormatError(f"Cannot read {path}: {cause}. It must be a table of t, x, y and p.")


def check_polarity(path: Path, p: np.ndarray) -> None:
    """A wrong one shows that the columns are in another order."""
    if p.dtype.kind != "b" and not -1 <= p.min(initial=0) <= p.max(initial=0) <= 1:
        raise not_a_table(path, "its last column is not a polarity of 1, and 0 or -1")


class TableReader(ContainerReader):
    def __init__(
        self,
        table: Table,
        encoding: str,
        unit: str | None,
        frames: Sequence[float] | np.ndarray = (),
        shift_us: int = 0,
    ) -> None:
        """`unit` is the user's word, and `frames` are their times in the table's unit."""
        super().__init__(table.path)
        self.encoding, self.end, self._table = encoding, table.end, table
        self.triggers = np.empty(0, TRIGGER)
        sample = table.sample()._replace(frames=frames)
        self._unit = choose_unit(self.path, unit or table.unit, sample)
        if not (unit or table.unit or (len(frames) and self._unit in ("s", "us"))):
            self.note(f"Its times are read as {UNIT_NAMES[self._unit]}. If they are not, give --time-unit.")
        starts = (int(to_us(np.asarray(times)[:1], self._unit).min(initial=0)) for times in (sample.first, frames))
        self._shift_us = max(shift_us, -min(starts))
        if self._shift_us != shift_us:
            self.note(f"Its times begin below zero, and are moved {self._shift_us:,} µs later.")

    def to_us(self, times: np.ndarray) -> np.ndarray:
        t_us = to_us(times, self._unit)
        return np.add(t_us, self._shift_us, out=None if t_us is times else t_us) if self._shift_us else t_us

    def _coordinates(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        return (make_events(x[:0], x, y, x[:0]).columns[1:3] for x, y in self._table.coordinates())

    def _packets(self, start: Bookmark) -> Iterator[tuple[EventPacket, int]]:
        edges = self.triggers
        if start.offset:
            edges = edges[(edges["t"] > start.t_us) & (start.offset < self.end)]
        for (t, x, y, p), offset in self._table.chunks(start.offset):
            check_polarity(self.path, p)
            events = make_events(self.to_us(t), x, y, p)
            due = (edges["t"] <= events.t[-1]) | (offset >= self.end) if len(events) else np.zeros(len(edges), bool)
            yield make_packet(events, edges[due]), offset
            edges = edges[~due]
