"""HDF5 files: Metavision's, HQF's, DSEC's, and others with columns named t, x, y and p."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import h5py
import hdf5plugin  # noqa: F401  It gives HDF5 its filters: Blosc, Zstandard, LZ4 and more.
import numpy as np

from drivers.datasets.base import LINEAR, StoredFrames, with_frames
from drivers.datasets.columns import ArrayTable, TableReader, find_columns
from drivers.datasets.containers import CHUNK_EVENTS, ReadOptions, Unreadable, make_triggers
from drivers.datasets.pictures import grey_or_rgb
from drivers.datasets.time_units import TimeSample, named_unit
from drivers.errors import FormatError
from drivers.formats import ecf
from drivers.formats.events import TRIGGER, Columns, Events, Size
from drivers.formats.header import MAX_SIDE, stated_size
from drivers.formats.reader import EventReader

_ERRORS = OSError, KeyError, IndexError, ValueError, TypeError, RuntimeError, OverflowError, AttributeError
_METAVISION_EVENTS = "CD/events"
_UNIT_KEYS = "unit", "units", "time_unit", "time_units", "t_unit", "ts_unit", "timestamp_unit"
_HQF_WINDOW, _DSEC_SIZE = 112, Size(640, 480)
_MAX_MEMBERS, _MAX_TRIGGERS, _MAX_CHUNK_BYTES = 32, 1 << 24, 1 << 30


@contextmanager
def _open(path: Path) -> Iterator[Any]:
    try:
        # A chunk is read only once, so a larger cache than this only pushes the columns out of the CPU's.
        with h5py.File(path, locking=False, rdcc_nbytes=1 << 20) as file:
            yield file
    except _ERRORS as error:
        raise FormatError(f"Cannot read {path} as HDF5: it is cut off or damaged ({error}).") from None


def _text(value: Any) -> str:
    value = np.ravel(value)[0] if np.size(value) == 1 else value
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _filters(dataset: Any) -> list[int]:
    settings = dataset.id.get_create_plist()
    return [settings.get_filter(index)[0] for index in range(settings.get_nfilters())]


def _find_events(group: Any, depth: int = 2) -> list[str] | None:
    """Returns the paths of four columns, or of one table."""
    members = {name: group.get(name) for name in ["events", "CD", *islice(group, _MAX_MEMBERS)]}
    datasets = {name: member for name, member in members.items() if isinstance(member, h5py.Dataset)}
    if names := find_columns(datasets):
        return [datasets[name].name for name in names]
    table = datasets.get("events")
    if table is not None and (table.shape[1:] == (4,) or find_columns(table.dtype.names or ())):
        return [table.name]
    groups = (member for member in members.values() if depth and isinstance(member, h5py.Group))
    return next(filter(None, (_find_events(member, depth - 1) for member in groups)), None)


class _Hdf5Table(ArrayTable):
    def __init__(self, path: Path, file: Any) -> None:
        if not (names := _find_events(file)):
            raise FormatError(
                f"{path} has no events that can be found: it holds {', '.join(islice(file, 8)) or 'nothing'}. "
                "They must be data sets named t, x, y and p, or ts, xs, ys and ps, or Metavision's CD/events."
            )
        self.path, self.names = path, names
        datasets = [file[name] for name in names]
        first, self.end = datasets[0], len(datasets[0])
        self.fields = find_columns(first.dtype.names or ())
        self._ecf = ecf.FILTER_ID in _filters(first)
        for dataset in datasets:
            self._check(dataset)
        stated = (
            _text(owner.attrs[key]) for owner in (first, first.parent, file) for key in _UNIT_KEYS if key in owner.attrs
        )
        self.unit = next(filter(None, map(named_unit, stated)), named_unit((self.fields or names)[0]))

    def _check(self, dataset: Any) -> None:
        name = f"{dataset.name} in {self.path}"
        if len(dataset) != self.end or (len(self.names) > 1 and dataset.size != self.end):
            raise FormatError(f"{name} has the shape {dataset.shape}, and there are {self.end:,} times.")
        if lacking := [code for code in _filters(dataset) if code != ecf.FILTER_ID and not h5py.h5z.filter_avail(code)]:
            raise FormatError(f"{name} is compressed with HDF5 filter {lacking[0]}, which is not installed.")
        if dataset.chunks and math.prod(dataset.chunks) * dataset.dtype.itemsize > _MAX_CHUNK_BYTES:
            raise FormatError(f"{name} is stored in chunks of over 1 GB. Store it in smaller ones, with h5repack.")
        stored = dataset.id.get_num_chunks() * dataset.chunks[0] if dataset.chunks else dataset.id.get_storage_size()
        if stored < self.end and not dataset.is_virtual:
            raise FormatError(f"{name} has room for {self.end:,} events, but they were never all written.")

    def _pieces(self, names: list[str], offset: int) -> Iterator[tuple[Sequence[np.ndarray], int]]:
        with _open(self.path) as file:
            datasets = [file[name] for name in names]
            rows = datasets[0].chunks[0] if datasets[0].chunks else 1
            step = max(CHUNK_EVENTS // rows, 1) * rows  # Whole chunks, or each would be unpacked many times.
            for start in range(offset, self.end, step):
                end = min(start + step, self.end)
                try:
                    parts = _ecf_columns(datasets[0], start, end) if self._ecf else [one[start:end] for one in datasets]
                except _ERRORS:
                    left = f"{self.end - start:,} of {self.end:,} events"
                    raise Unreadable(f"a compressed chunk is damaged, with {left} to go") from None
                yield parts, end


def _ecf_columns(dataset: Any, start: int, end: int) -> Columns:
    """No library has this filter, so HDF5 hands over the chunks as they are stored."""
    rows = dataset.chunks[0]
    events = Events.allocate(end - start + rows)
    for first in range(start, end, rows):
        data = np.frombuffer(dataset.id.read_direct_chunk((first,))[1], np.uint8)
        if ecf.decode_chunk(data, events[first - start : first - start + rows].columns) < min(rows, end - first):
            raise ValueError("it holds too few events")
    return events[: end - start].columns


def _sensor(file: Any, header: dict[str, str]) -> Size | None:
    shape = file.attrs.get("sensor_resolution", file.get("sensor_resolution"))
    if shape is not None and np.shape(shape) in ((2,), (3,)):
        return Size(int(shape[1]), int(shape[0]))
    return stated_size(header)


def _triggers(file: Any) -> np.ndarray:
    """Metavision's, or those of this app's export."""
    for name, fields in ("EXT_TRIGGER/events", ("t", "p", "id")), ("triggers", ("t", "rising", "channel")):
        stored = file.get(name)
        if isinstance(stored, h5py.Dataset) and set(fields) <= set(stored.dtype.names or ()):
            if len(stored) > _MAX_TRIGGERS:
                raise ValueError(f"it claims {len(stored):,} triggers")
            return make_triggers(*(stored[field] for field in fields))
    return np.empty(0, TRIGGER)


def _frame_stamps(path: Path, file: Any) -> dict[str, Any]:
    """By the frames' paths, in time order."""
    images = file.get("images")
    if not isinstance(images, h5py.Group):
        return {}
    stamps = {}
    for image in images.values():
        if "timestamp" not in image.attrs or image.ndim not in (2, 3) or max(image.shape) > MAX_SIDE:
            raise FormatError(
                f"{image.name} in {path} must be a picture of up to {MAX_SIDE} pixels a side, with a 'timestamp'."
            )
        stamps[image.name] = np.ravel(image.attrs["timestamp"])[0]
    return dict(sorted(stamps.items(), key=lambda item: item[1]))


def _in_events_unit(stamps: np.ndarray, sample: TimeSample) -> np.ndarray:
    """Some files count frames in seconds and events in microseconds. Then their ends are a power of 1000 apart."""
    if len(stamps) and len(sample.first) and stamps[-1] > 0 and (end := float(sample.first[0]) + sample.span) > 0:
        power = math.log(end / float(stamps[-1]), 1000)
        if math.isfinite(power) and round(power) and abs(power - round(power)) < 0.2:
            scaled = stamps.astype(np.float64) * 1000.0 ** round(power)
            return scaled.round() if power > 0 else scaled
    return stamps


def open_hdf5(path: Path, options: ReadOptions) -> EventReader:
    def load() -> Iterator[np.ndarray]:
        with _open(path) as file:
            for image in map(file.get, stamps):
                yield grey_or_rgb(image[()], bgr="bgr" in _text(image.attrs.get("type", "")).lower())

    with _open(path) as file:
        table, stamps = _Hdf5Table(path, file), _frame_stamps(path, file)
        header = {key.lower(): _text(value) for key, value in file.attrs.items()}
        offset = file.get("t_offset", file[table.names[0]].parent.get("t_offset"))
        encoding = "HQF" if stamps else "HDF5"
        if table.names == [f"/{_METAVISION_EVENTS}"]:
            encoding, table.unit = "Metavision HDF5", "us"
        elif offset is not None or "ms_to_idx" in file:
            encoding, table.unit = "DSEC", table.unit or "us"
        elif "motion_spans_us" in file:  # This app's export.
            table.unit = "s"
        times = np.array(list(stamps.values()))
        times = _in_events_unit(times, table.sample()) if stamps else times
        shift_us = 0 if offset is None else int(np.ravel(offset[()])[0])
        reader = TableReader(table, encoding, options.time_unit, times, shift_us)
        reader.triggers, sensor = _triggers(file), _sensor(file, header)
        if encoding == "Metavision HDF5":
            reader.header = header
        reader.usual_size = _DSEC_SIZE if encoding == "DSEC" else None
        gamma = float(header.get("gamma", LINEAR))  # HQF is from a DAVIS.
    frames = StoredFrames(reader.to_us(times).tolist(), load, gamma, window=_HQF_WINDOW)
    return with_frames(reader, sensor, frames)
