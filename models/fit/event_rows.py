"""Events that arrive in time order and are wanted a few rows at a time. They wait on disk."""

from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
from numba import njit

from drivers.formats.events import Columns, Events, Size
from drivers.formats.order import put_in_order

_RECORD = np.dtype([("t", np.int64), ("x", np.uint16), ("y", np.uint16), ("p", np.uint8)])
_CHUNK_EVENTS = 2_000_000


@njit(nogil=True, cache=True)
def _sort_by_row(events: Columns, row_starts: np.ndarray, records: np.ndarray) -> None:
    ts, xs, ys, ps = events
    places = row_starts.copy()
    for index in range(len(ts)):
        record = records[places[ys[index]]]
        record.t, record.x, record.y, record.p = ts[index], xs[index], ys[index], ps[index]
        places[ys[index]] += 1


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
        events = Events(*(np.concatenate([part[name] for part in parts]) for name in "txyp"))
        return events[(events.t >= start_us) & (events.t < end_us)]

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
        records, starts = np.empty(len(events), _RECORD), np.cumsum([0, *np.bincount(events.y, minlength=self._height)])
        _sort_by_row(events.columns, starts, records)
        records.tofile(path := Path(self._folder.name) / str(next(self._names)))
        self._chunks.append(_RowChunk(path, self._clock_us, starts))
