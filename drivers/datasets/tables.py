"""Recordings that are one table of events, alone or in the Event-Camera Dataset's layout."""

from pathlib import Path

from drivers.datasets.base import LINEAR, StoredFrames, with_frames
from drivers.datasets.columns import Table, TableReader
from drivers.datasets.containers import ReadOptions
from drivers.datasets.numpy_tables import NumpyTable
from drivers.datasets.pictures import read_picture
from drivers.datasets.text_tables import TextTable
from drivers.datasets.time_lists import read_time_list
from drivers.errors import FormatError
from drivers.formats.reader import EventReader


def table_of(path: Path, max_bytes: int | None = None) -> Table:
    """`max_bytes` limits what an archive unpacks to."""
    return NumpyTable(path, max_bytes) if path.suffix.lower() in (".npz", ".npy") else TextTable(path)


def open_table(path: Path, options: ReadOptions) -> EventReader:
    table = table_of(path)
    encoding = "NumPy" if isinstance(table, NumpyTable) else "text"
    return with_frames(TableReader(table, encoding, options.time_unit), table.sensor, None)


def open_event_camera_dataset(folder: Path, options: ReadOptions) -> EventReader:
    if not (listing := folder / "images.txt").is_file():
        return open_table(folder / "events.txt", options)
    table, (times, names, unit) = TextTable(folder / "events.txt"), read_time_list(listing)
    pictures = [folder / name.replace("\\", "/") for name in names]
    if missing := [name for name, path in zip(names, pictures, strict=True) if not path.is_file()]:
        raise FormatError(f"{listing} names {len(missing):,} pictures that are missing, such as '{missing[0]}'.")
    reader = TableReader(table, "text", options.time_unit or unit, times)
    frames = StoredFrames(reader.to_us(times).tolist(), lambda: map(read_picture, pictures), LINEAR)
    return with_frames(reader, table.sensor, frames)
