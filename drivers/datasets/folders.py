"""Folders with one table of events for each frame interval: AMED sequences, EvAid and Time Lens."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import BaseModel, Field, ValidationError

from drivers.datasets.base import ENCODED, StoredFrames, with_frames
from drivers.datasets.columns import check_polarity
from drivers.datasets.containers import (
    ContainerReader,
    ReadOptions,
    Unreadable,
    make_events,
    make_packet,
    make_triggers,
)
from drivers.datasets.pictures import read_picture
from drivers.datasets.series import list_series
from drivers.datasets.tables import table_of
from drivers.datasets.time_lists import read_time_list
from drivers.datasets.time_units import UNIT_NAMES, TimeSample, UnknownTimeUnit, choose_unit, to_us
from drivers.errors import FormatError
from drivers.formats.events import TRIGGER, Columns, EventPacket
from drivers.formats.reader import Bookmark, EventReader
from drivers.limits import MAX_STORED_BYTES, MAX_TABLE_BYTES, check_size

_TABLES = (".npz",), (".txt", ".csv"), (".npy",)
_PICTURES = ".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff"
_EVAID_WINDOW = 50
_MAX_S = 600  # Of a folder whose unit is in doubt.

_Time = Annotated[int, Field(gt=-(1 << 62), lt=1 << 62)]
_Byte = Annotated[int, Field(ge=0, lt=256)]


class _SequenceFacts(BaseModel):
    """What this app's export adds to a sequence."""

    file_ends_us: list[_Time] | None = None
    gamma: float | None = None
    triggers: list[tuple[_Time, _Byte, _Byte]] = []


def read_table(path: Path) -> Columns:
    """Returns one frame's events in time order."""
    table = table_of(check_size(path, MAX_TABLE_BYTES), MAX_TABLE_BYTES)
    try:
        parts = [columns for columns, _ in table.chunks()] or [(np.zeros(0),) * 4]
    except Unreadable as error:
        raise error.refusal(path) from None
    t, x, y, p = map(np.concatenate, zip(*parts, strict=True))
    check_polarity(path, p)
    if not np.isfinite(t).all():
        raise FormatError(f"Cannot read {path}: it holds a time that is not a number.")
    order = np.argsort(t, kind="stable") if (t[1:] < t[:-1]).any() else slice(None)
    return t[order], x[order], y[order], p[order]


class _Slices(ContainerReader):
    def __init__(self, folder: Path, encoding: str) -> None:
        super().__init__(folder)
        self.encoding, self.unit = encoding, "us"
        self.tables: list[Path] = []
        self.triggers = np.empty(0, TRIGGER)
        self._shifts: dict[Path, int] = {}

    def series(self, name: str, *kinds: tuple[str, ...]) -> list[Path]:
        files, strays = list_series(self.path / name, *kinds)
        if strays:
            names = ", ".join(f"'{path.name}'" for path in strays[:5]) + " and more" * (len(strays) > 5)
            self.note(f"In {name}/, what is not named like the other files is left out: {names}.")
        return files

    def set_unit(self, stated: str | None, sample: TimeSample) -> None:
        try:
            self.unit = choose_unit(self.path, stated, sample)
        except UnknownTimeUnit:
            if stated or sample.span > _MAX_S * (1e6 if (sample.first % 1).any() else 1e5):
                raise
            self.unit = "s" if (sample.first % 1).any() and sample.span < _MAX_S else "us"
        if not stated and self.unit != "us":
            self.note(f"Its times are read as {UNIT_NAMES[self.unit]}. If they are not, give --time-unit.")

    def edges_from_events(self, unit: str | None) -> list[int]:
        """Returns where each table begins, and where the last ends."""
        ends, first, count = [], np.zeros(0), 0
        for path in self.tables:
            t = read_table(path)[0]
            ends.append(t[[0, -1]] if len(t) else None)
            first, count = t if len(t) > len(first) else first, count + len(t)
        known = np.array([pair for pair in ends if pair is not None] or [np.zeros(2)])
        span = max(float(np.ptp(known)), float(np.diff(known).sum()))
        self.set_unit(unit or table_of(self.tables[0]).unit, TimeSample(first, span, count))
        spans = [None if pair is None else to_us(pair, self.unit).tolist() for pair in ends]
        known = to_us(known, self.unit)
        usual_us = max(round(float(np.median(np.diff(known)))), 1)

        # A slice must begin where the one before it ends. Where times tie or start afresh, it is moved up.
        edges = [max(int(known[0, 0]), 0)]
        for index, (path, own) in enumerate(zip(self.tables, spans, strict=True)):
            edge = edges[-1]
            if not own:
                later = next((other[0] for other in spans[index:] if other), 0)
                own = edge, edge + max(min(usual_us, later - edge - 1 if later > edge else usual_us), 0)
            self._shifts[path] = max(edge - own[0], 0)
            edges.append(own[1] + self._shifts[path] + 1)
        return edges

    def _packets(self, start: Bookmark) -> Iterator[tuple[EventPacket, int]]:
        for number, path in enumerate(self.tables[start.offset :], start.offset + 1):
            t, x, y, p = read_table(path)
            events = make_events(to_us(t, self.unit) + self._shifts.get(path, 0), x, y, p)
            yield make_packet(events, self.triggers if number == 1 else self.triggers[:0]), number


def _sequence_facts(path: Path) -> _SequenceFacts:
    try:
        return _SequenceFacts.model_validate_json(check_size(path, MAX_STORED_BYTES).read_bytes())
    except FileNotFoundError:
        return _SequenceFacts()
    except ValidationError as error:
        raise FormatError(f"{path} is damaged: {error.errors()[0]['msg']}. Restore it, or move it away.") from None


def open_amed(folder: Path, options: ReadOptions) -> EventReader:
    reader, facts = _Slices(folder, "AMED"), _sequence_facts(folder / "sequence.json")
    reader.tables = reader.series("events", *_TABLES)
    pictures = [folder / "frames" / f"frame_{index}.png" for index in (0, 1)]
    missing = [str(path) for path in pictures if not path.is_file()]
    if missing := missing + [f"{folder / 'events'}/*.npz"] * (not reader.tables):
        raise FormatError(f"The AMED sequence lacks {' and '.join(missing)}.")
    if facts.file_ends_us is None:
        edges = reader.edges_from_events(options.time_unit)
    elif len(facts.file_ends_us) == len(reader.tables):
        edges = [0, *facts.file_ends_us]
    else:
        raise FormatError(
            f"{folder / 'events'} has {len(reader.tables)} files, and sequence.json lists {len(facts.file_ends_us)}. "
            "Restore them from a copy, or move sequence.json away if you changed them on purpose."
        )
    reader.triggers = make_triggers(*np.array(facts.triggers, np.int64).reshape(-1, 3).T)
    frames = StoredFrames(
        [edges[0], edges[-1]],
        lambda: map(read_picture, pictures),
        ENCODED if facts.gamma is None else facts.gamma,
        window=1,
        output_times=edges[1:],
    )
    return with_frames(reader, None, frames)


def _open_intervals(reader: _Slices, events: str, images: str, listing: Path, unit: str | None) -> EventReader:
    reader.tables, pictures = reader.series(events, *_TABLES), reader.series(images, _PICTURES)
    spare = len(reader.tables) - (len(pictures) - 1)  # There may be a table before the first frame, or after the last.
    if not reader.tables or len(pictures) < 2 or not 0 <= spare <= 1 + listing.is_file():
        raise FormatError(
            f"{reader.path} has {len(pictures)} frames and {len(reader.tables)} event files: one for each interval."
        )
    if listing.is_file():
        stamps, _, titled = read_time_list(listing)
        if len(stamps) != len(pictures):
            raise FormatError(f"{listing} has {len(stamps)} times, and {images}/ has {len(pictures)} pictures.")
        first = next((t for t, *_ in map(read_table, reader.tables) if len(t)), np.zeros(0))
        sample = TimeSample(first, float(np.ptp(stamps)), len(first) * len(reader.tables), stamps)
        reader.set_unit(unit or titled, sample)
        times = to_us(stamps, reader.unit).tolist()
    else:
        reader.tables = reader.tables[: len(pictures) - 1]
        times = reader.edges_from_events(unit)
        reader.note(f"It has no {listing.name}, so each frame is taken to follow the last event before it.")
    frames = StoredFrames(times, lambda: map(read_picture, pictures), ENCODED, window=_EVAID_WINDOW)
    return with_frames(reader, None, frames)


def open_evaid(folder: Path, options: ReadOptions) -> EventReader:
    return _open_intervals(_Slices(folder, "EvAid"), "event", "gt", folder / "timestamps.txt", options.time_unit)


def open_time_lens(folder: Path, options: ReadOptions) -> EventReader:
    events, images = ("events", "images") if (folder / "images").is_dir() else ("events_aligned", "images_corrected")
    listing = folder / images / "timestamp.txt"
    return _open_intervals(_Slices(folder, "Time Lens"), events, images, listing, options.time_unit)
