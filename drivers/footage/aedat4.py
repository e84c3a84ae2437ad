"""`.aedat4`, in which iniVation's cameras and DV record."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any

import aedat
import numpy as np

from drivers.errors import FormatError
from drivers.events.batch import TRIGGER, Batch, Events, Size
from drivers.events.reader import Bookmark, EventReader
from drivers.footage.base import StoredFrames, with_frames
from drivers.footage.containers import (
    CHUNK_EVENTS,
    ContainerReader,
    ReadOptions,
    Unreadable,
    make_batch,
    make_events,
    make_triggers,
)
from drivers.footage.pictures import grey_or_rgb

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
                yield from (packet["frame"] for packet in self._packets() if "frame" in packet)

    def _packets(self) -> Iterator[dict[str, Any]]:
        with _library_errors():
            yield from (packet for packet in aedat.Decoder(self.path) if packet["stream_id"] in self._ids.values())

    def _batches(self, start: Bookmark) -> Iterator[tuple[Batch, int]]:
        parts: list[Events] = []
        edges = [np.empty(0, TRIGGER)]
        count = given = 0
        failure = None
        try:
            for packet in self._packets():
                if "triggers" in packet:
                    known = packet["triggers"][np.isin(packet["triggers"]["source"], range(1, len(_RISING)))]
                    edges.append(make_triggers(known["t"], _RISING[known["source"]], _CHANNEL[known["source"]]))
                elif "events" in packet:
                    parts.append(make_events(*(packet["events"][name] for name in ("t", "x", "y", "on"))))
                    count += len(parts[-1])
                if count - given >= CHUNK_EVENTS:
                    if count > start.offset:
                        yield make_batch(Events.join(parts), np.concatenate(edges)), count
                    parts, edges, given = [], edges[:1], count
        except Unreadable as error:
            failure = error
        if count > start.offset or not start.offset:
            yield make_batch(Events.join(parts), np.concatenate(edges)), count
        if failure:
            raise failure


def open_aedat(path: Path, _options: ReadOptions) -> EventReader:
    reader = _Aedat(path)
    spans = [(f["exposure_begin_t"] or f["t"], f["exposure_end_t"] or f["t"]) for f in reader.frames()]
    colour = any(frame["pixels"].ndim == 3 for frame in islice(reader.frames(), 1))
    frames = StoredFrames(
        [(begin_us + end_us) // 2 for begin_us, end_us in spans],
        lambda: (grey_or_rgb(frame["pixels"]) for frame in reader.frames()),
        exposure_spans=spans,
        bayer="RGGB" if colour else None,
    )
    return with_frames(reader, reader.sensor, frames)
