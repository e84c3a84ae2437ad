"""Reads RAW and DAT recordings in bounded memory."""

from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from drivers.ahead import map_ahead
from drivers.errors import FormatError
from drivers.events.batch import Batch, Size
from drivers.events.dat import DatDecoder, OldDatDecoder
from drivers.events.decoder import Decoder
from drivers.events.evt2 import Evt2Decoder
from drivers.events.evt3 import Evt3Decoder
from drivers.events.header import MAX_SIDE, raw_encoding, read_header, stated_size

CHUNK_BYTES = 1 << 19  # Small enough for its events to stay in the CPU's cache.

_RAW_DECODERS: dict[str, type[Decoder]] = {"EVT2": Evt2Decoder, "EVT3": Evt3Decoder}
_MOST_JUMPS, _HOUR_US = 1000, 3_600_000_000  # In one chunk. Random bytes would read as weeks of silence.
_HDF5_MAGIC = b"\x89HDF"


class Bookmark(NamedTuple):
    """A place from which reading can resume."""

    offset: int = 0  # In bytes, from the start of the data.
    t_us: int = -1


class EventFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            with path.open("rb") as file:
                self.header = read_header(file)
                self.encoding, self._decoder = self._identify(file)
                self._data_start = file.tell()
            self.data_bytes = path.stat().st_size - self._data_start
            self.size = stated_size(self.header) or self._measure_size()
        except FormatError as error:
            raise FormatError(f"Cannot read {path}: {error}.") from None

    def read(self, start: Bookmark | None = None, chunk_bytes: int = CHUNK_BYTES) -> Iterator[tuple[Batch, Bookmark]]:
        """Yields each chunk's events, with the place that follows them."""
        return self._read(self.size, start or Bookmark(), chunk_bytes)

    def progress(self, place: Bookmark) -> float:
        return place.offset / max(self.data_bytes, 1)

    def _read(self, size: Size, start: Bookmark, chunk_bytes: int) -> Iterator[tuple[Batch, Bookmark]]:
        decoder = self._decoder(size, start.t_us)

        def decode(chunk: tuple[bytes, int]) -> tuple[Batch, Bookmark]:
            data, offset = chunk
            batch = decoder.feed(data, last=not data)
            if batch.time_jumps > _MOST_JUMPS and len(batch.events) and np.ptp(batch.events.t) > _HOUR_US:
                raise FormatError(f"{self.path} is damaged before byte {offset:,}: its times are in disorder there.")
            return batch, Bookmark(offset, batch.until_us)

        return map_ahead(decode, self._chunks(start.offset, chunk_bytes))

    def _chunks(self, offset: int, chunk_bytes: int) -> Iterator[tuple[bytes, int]]:
        """Each comes with the offset of its end, and the last is empty."""
        with self.path.open("rb") as file:
            file.seek(self._data_start + offset)
            while data := file.read(chunk_bytes):
                yield data, (offset := offset + len(data))
        yield b"", offset

    def _identify(self, file: BinaryIO) -> tuple[str, type[Decoder]]:
        if self.path.suffix.lower() == ".dat":
            if not self.header or file.read(2) not in (b"\x00\x08", b"\x0c\x08"):
                raise FormatError("it is not a DAT file of events. Give the recording's *_cd.dat or *_td.dat")
            return "DAT", OldDatDecoder if self.header.get("version", "0") in ("0", "1") else DatDecoder
        if not self.header and file.read(len(_HDF5_MAGIC)) == _HDF5_MAGIC:
            raise FormatError("HDF5 recordings are not supported. Give the RAW file that it was made from")
        encoding = raw_encoding(self.header)
        if encoding not in _RAW_DECODERS:
            name = "EVT2.1" if encoding == "EVT21" else encoding
            raise FormatError(f"its events are in {name}, which is not supported. Record in EVT3")
        return encoding, _RAW_DECODERS[encoding]

    def _measure_size(self) -> Size:
        """Without a size in the header, the sensor is taken to end where the events do."""
        width = height = 0
        for batch, _ in self._read(Size(MAX_SIDE, MAX_SIDE), Bookmark(), CHUNK_BYTES):
            if len(batch.events):
                width = max(width, int(batch.events.x.max()) + 1)
                height = max(height, int(batch.events.y.max()) + 1)
        if not width:
            raise FormatError("it holds neither events nor a sensor size")
        return Size(width, height)
