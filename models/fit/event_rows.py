"""Events that arrive in time order and are wanted a few rows at a time. They wait on disk."""

from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from drivers.formats.events import Events, Size
from drivers.formats.order import put_in_order

_RECORD = np.dtype([("t", np.int64), ("x", np.uint16), ("y", np.uint16), ("p", np.uint8)])
_CHUNK_EVENTS = 2_000_000


class _RowChunk(NamedTuple):
    path: Path
    last_us: int
    row_starts: np.ndarray


class EventRows:
    def __init__(self, size: Size) -> None:
        self._height = size.height
        self._folder, self._names = TemporaryDirectory(), count()
        self._chunks: list[_RowChunk] = []
        self._waiting: list[Events] = []
        self._waiting_events = self._clock_us = 0

    def add(self, events: Events) -> None:
        self._waiting.append(events)
        self._waiting_events += len(events)
        if self._waiting_events > _CHUNK_EVENTS:
            self._store()

    def per_row(self) -> np.ndarray:
        self._store()
        return sum((np.diff(chunk.row_starts) for chunk in self._chunks), np.zeros(self._height, np.int64))

    def read(self, rows: slice, start_us: int, end_us: int) -> Events:
        self._store()
        parts = [np.empty(0, _RECORD)]
        for path, _, starts in self._chunks:
            first, last = int(starts[rows.start]), int(starts[rows.stop])
            parts.append(np.fromfile(path, _RECORD, last - first, offset=first * _RECORD.itemsize))
        records = np.concatenate(parts)
        records = records[(records["t"] >= start_us) & (records["t"] < end_us)]
        return Events(*(records[name] for name in "txyp"))

    def forget(self, before_us: int) -> None:
        self._store()
        while self._chunks and self._chunks[0].last_us < before_us:
            self._chunks.pop(0).path.unlink()

    def close(self) -> None:
        self._folder.cleanup()

    def _store(self) -> None:
        events, self._waiting, self._waiting_events = Events.join(self._waiting), [], 0
        if not len(events):
            return
        self._clock_us = put_in_order(events.t, self._clock_us)
        records = np.rec.fromarrays(list(events.columns), dtype=_RECORD)[np.argsort(events.y, kind="stable")]
        records.tofile(path := Path(self._folder.name) / str(next(self._names)))
        self._chunks.append(_RowChunk(path, self._clock_us, np.searchsorted(records["y"], np.arange(self._height + 1))))
