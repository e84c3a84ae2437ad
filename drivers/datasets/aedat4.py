"""`.aedat4`, in which iniVation's cameras and DV record."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any

import aedat
import numpy as np
from numba import njit

from drivers.datasets.base import LINEAR, StoredFrames, with_frames
from drivers.datasets.containers import (
    CHUNK_EVENTS,
    ContainerReader,
    ReadOptions,
    Unreadable,
    make_packet,
    make_triggers,
)
from drivers.datasets.pictures import grey_or_rgb
from drivers.errors import FormatError
from drivers.formats.events import Columns, EventPacket, Events, Size
from drivers.formats.reader import Bookmark, EventReader

_EVENT = np.dtype([("t", "<i8"), ("x", "<u2"), ("y", "<u2"), ("p", "u1")])  # As the library gives them.
# By a trigger's source. The channels are the input, the signal generator, a frame's read-out and its exposure.
# Source 0 is a reset of the clock, and no edge.
_RISING = np.array([0, 1, 0, 1, 1, 0, 1, 0, 1, 0])
_CHANNEL = np.array([0, 0, 0, 0, 1, 1, 2, 2, 3, 3])


@contextmanager
def _library_errors() -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        # The library is in Rust, whose panics arrive as a class that cannot be imported.
        if not isinstance(error, RuntimeError | ValueError) and type(error).__name__ != "PanicException":
            raise
        raise Unreadable(f"it is cut off or damaged ({error})") from None


class _Aedat(ContainerReader):
    encoding = "AEDAT4"

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        try:
            with _library_errors():
                streams = aedat.Decoder(path).id_to_stream()
        except Unreadable as error:
            raise FormatError(f"Cannot read {path} as AEDAT 4: {error}, or older. DV converts older files.") from None
        self._ids = {stream["type"]: key for key, stream in sorted(streams.items(), reverse=True)}
        if "events" not in self._ids:
            raise FormatError(f"{path} has no stream of events.")
        if sum(stream["type"] == "events" for stream in streams.values()) > 1:
            self.note("Of its cameras, only the first is read.")
        self.sensor = Size(*(streams[self._ids["events"]][side] for side in Size._fields))
        self.end = path.stat().st_size // 6  # The number of events is not stored, and LZ4 leaves about 6 bytes of each.

    def frames(self) -> Iterator[dict[str, Any]]:
        with suppress(Unreadable):  # Reading the events meets the same damage, and reports it.
            if "frame" in self._ids:
                yield from (message["frame"] for message in self._messages() if "frame" in message)

    def _messages(self) -> Iterator[dict[str, Any]]:
        with _library_errors():
            yield from (message for message in aedat.Decoder(self.path) if message["stream_id"] in self._ids.values())

    def _packets(self, start: Bookmark) -> Iterator[tuple[EventPacket, int]]:
        messages: list[dict[str, Any]] = []
        count = given = 0
        try:
            for message in self._messages():
                messages += [message] * ("frame" not in message)
                if (count := count + len(message.get("events", ()))) - given >= CHUNK_EVENTS:
                    if count > start.offset:
                        yield _packet(messages), count
                    messages, given = [], count
        except Unreadable:
            yield _packet(messages if count > start.offset else []), count
            raise
        if count > start.offset or not start.offset:
            yield _packet(messages), count


@njit(nogil=True, cache=True)
def _unpack(records: np.ndarray, out: Columns, first: int) -> None:
    ts, xs, ys, ps = out[0][first:], out[1][first:], out[2][first:], out[3][first:]
    for index in range(len(records)):
        record = records[index]
        ts[index], xs[index], ys[index], ps[index] = record.t, record.x, record.y, record.p


def _packet(messages: list[dict[str, Any]]) -> EventPacket:
    """The messages are small, so each of their events is copied only once, straight into its column."""
    events, edges, first = Events.allocate(sum(len(message.get("events", ())) for message in messages)), [], 0
    for message in messages:
        if "events" in message:
            _unpack(message["events"].view(_EVENT), events.columns, first)
            first += len(message["events"])
        elif "triggers" in message:
            known = message["triggers"][np.isin(message["triggers"]["source"], range(1, len(_RISING)))]
            edges.append(make_triggers(known["t"], _RISING[known["source"]], _CHANNEL[known["source"]]))
    return make_packet(events, *edges)


def open_aedat(path: Path, _options: ReadOptions) -> EventReader:
    reader = _Aedat(path)
    spans = [(f["exposure_begin_t"] or f["t"], f["exposure_end_t"] or f["t"]) for f in reader.frames()]
    colour = any(frame["pixels"].ndim == 3 for frame in islice(reader.frames(), 1))
    frames = StoredFrames(
        [(begin_us + end_us) // 2 for begin_us, end_us in spans],
        lambda: (grey_or_rgb(frame["pixels"]) for frame in reader.frames()),
        LINEAR,
        exposure_spans=spans,
        bayer="RGGB" if colour else None,
    )
    return with_frames(reader, reader.sensor, frames)
