"""Reads RAW and DAT recordings in bounded memory."""

import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from drivers.errors import FormatError
from drivers.formats.checksums import ChecksumBlock, Checksums
from drivers.formats.dat import DatDecoder, OldDatDecoder, read_dat_triggers
from drivers.formats.decoder import Decoder
from drivers.formats.events import EventPacket, LossKind, Size
from drivers.formats.evt2 import Evt2Decoder, Evt21Decoder, LegacyEvt21Decoder
from drivers.formats.evt3 import Evt3Decoder
from drivers.formats.header import (
    MAX_SIDE,
    has_legacy_word_order,
    raw_encoding,
    read_header,
    stated_losses,
    stated_size,
)
from drivers.formats.reader import Bookmark, EventReader
from drivers.formats.stale import MAX_STALE_BYTES, count_evt3_events, stale_events, stale_evt3_words, stale_note
from drivers.prefetch import prefetch_map

CHUNK_BYTES = 1 << 19  # Small enough for its events to stay in the CPU's cache.

_RAW_DECODERS: dict[str, type[Decoder]] = {"EVT2": Evt2Decoder, "EVT21": Evt21Decoder, "EVT3": Evt3Decoder}
_MAX_JUMPS, _HOUR_US = 1000, 3_600_000_000  # In one chunk. Random bytes would read as weeks of silence.


class _Chunk(NamedTuple):
    data: bytes
    end: int  # From the start of the data.
    damaged: ChecksumBlock | None = None  # The block that it is part of, if that fails its checksum.


def _confined(packet: EventPacket, block: ChecksumBlock) -> EventPacket:
    """Damaged words may say any time. They are kept within the span that the recorder noted."""
    loss, jumps = block.loss, min(packet.time_jumps, 1) if block.crc is None else 0
    for times in (packet.events.t, packet.triggers["t"]):
        np.clip(times, loss.start_us, loss.end_us - 1, out=times)
    until_us = min(max(packet.until_us, loss.start_us), loss.end_us - 1)
    return replace(packet, until_us=until_us, time_jumps=jumps, losses=(loss,))


class EventFile(EventReader):
    """A file with checksums beside it is checked as it is read: see each packet's `losses`."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._stale_bytes = self._stale_events = 0
        try:
            self.checksums = Checksums(path)
            with path.open("rb") as file:
                self.header = read_header(file)
                self.encoding, self._decoder = self._identify(file)
                self._data_start, stated = file.tell(), stated_size(self.header)
                self.size = stated or Size(MAX_SIDE, MAX_SIDE)
                if not self.checksums.blocks:  # The recorder lets nothing stale into a take.
                    self._find_stale(file.read(MAX_STALE_BYTES))
            self._triggers = read_dat_triggers(path) if self.encoding == "DAT" else None
            self.data_bytes = path.stat().st_size - self._data_start
            if not stated:
                self.size = self._measure_size()
        except FormatError as error:
            raise FormatError(f"Cannot read {path}: {error}.") from None

    def progress(self, place: Bookmark) -> float:
        return place.offset / max(self.data_bytes, 1)

    def read(
        self, start: Bookmark | None = None, chunk_bytes: int = CHUNK_BYTES
    ) -> Iterator[tuple[EventPacket, Bookmark]]:
        # glibc keeps up to twice the largest block that was ever freed. With less, it hands the chunks' events back to
        # the system, and faulting their pages in again takes a third of the decoder's time.
        np.empty(16 * CHUNK_BYTES, np.uint8)
        start = start or Bookmark()
        decoder, stale = self._decoder(self.size, start.t_us), 0 if start.offset else self._stale_events
        edges = self._triggers if self._triggers is None else self._triggers[self._triggers["t"] > start.t_us]
        inherited = () if start.offset else stated_losses(self.header)

        def decode(chunk: _Chunk) -> tuple[EventPacket, Bookmark]:
            nonlocal decoder, stale, edges, inherited
            data, offset, damaged = chunk
            packet = decoder.feed(data, last=not data or bool(damaged))
            if inherited:
                packet, inherited = replace(packet, losses=(*inherited, *packet.losses)), ()
            if stale:
                fresh, stale = packet.events[stale:], max(stale - len(packet.events), 0)
                packet = replace(packet, events=fresh, until_us=int(fresh.t[-1]) if len(fresh) else -1)
            if edges is not None:
                due = edges["t"] <= (packet.until_us if data else sys.maxsize)
                packet, edges = replace(packet, triggers=edges[due]), edges[~due]
            if damaged and (loss := damaged.loss).kind is LossKind.HEADER:
                packet = replace(packet, losses=(loss, *packet.losses))
            elif damaged:
                astray = damaged.size % 2 or not loss.start_us <= packet.until_us < loss.end_us
                if offset + self._data_start == damaged.end and (astray or damaged.crc is None):
                    decoder = self._decoder(self.size, damaged.end_us)
                packet = _confined(packet, damaged)
            elif packet.time_jumps > _MAX_JUMPS and len(packet.events) and np.ptp(packet.events.t) > _HOUR_US:
                raise FormatError(f"{self.path} is damaged before byte {offset:,}: its times are in disorder there.")
            return packet, Bookmark(offset, packet.until_us)

        return prefetch_map(decode, self._chunks(max(start.offset, self._stale_bytes), chunk_bytes))

    def _chunks(self, offset: int, chunk_bytes: int) -> Iterator[_Chunk]:
        """The last is empty. A damaged block shares its chunks with no other."""
        with self.path.open("rb") as file:
            for end, damaged in self._runs(file, self._data_start + offset, chunk_bytes):
                left = end - self._data_start - offset
                if damaged and left <= 0:
                    yield _Chunk(b"", offset, damaged)
                file.seek(self._data_start + offset)
                while left > 0 and (data := file.read(min(chunk_bytes, left))):
                    left -= len(data)
                    yield _Chunk(data, offset := offset + len(data), damaged)
        yield _Chunk(b"", offset)

    def _runs(self, file: BinaryIO, start: int, chunk_bytes: int) -> Iterator[tuple[int, ChecksumBlock | None]]:
        """Yields where each run of bytes ends, and its block if it is damaged. The check leaves them in the cache."""
        for block in self.checksums.blocks:
            if block.end < start and block.offset:
                continue
            if not block.is_at(file):
                yield block.offset, None
                yield block.end, block
                start = max(start, block.end)
            elif block.end - start >= chunk_bytes:
                yield (start := block.end - (block.end - start) % chunk_bytes), None
        yield sys.maxsize, None

    def _identify(self, file: BinaryIO) -> tuple[str, type[Decoder]]:
        if self.path.suffix.lower() == ".dat":
            if not self.header or file.read(2) not in (b"\x00\x08", b"\x0c\x08"):
                raise FormatError("it is not a DAT file of events. Give the recording's *_cd.dat or *_td.dat")
            return "DAT", OldDatDecoder if self.header.get("version", "0") in ("0", "1") else DatDecoder
        encoding = raw_encoding(self.header)
        if encoding not in _RAW_DECODERS:
            raise FormatError(f"its events are in {encoding}, which is not supported. Record in EVT3")
        legacy = encoding == "EVT21" and has_legacy_word_order(self.header)
        return encoding, LegacyEvt21Decoder if legacy else _RAW_DECODERS[encoding]

    def _find_stale(self, start: bytes) -> None:
        if self.encoding == "EVT3":
            words = np.frombuffer(start, "<u2", len(start) // 2)
            stale = words[: stale_evt3_words(words)]
            self._stale_bytes, count = stale.nbytes, count_evt3_events(stale) if len(stale) else 0
        else:
            self._stale_events = count = stale_events(self._decoder(self.size).feed(start, last=True).events.t)
        if count:
            self.note(stale_note(count))

    def _measure_size(self) -> Size:
        """Without a size in the header, the sensor is taken to end where the events do."""
        parts = (packet.events for packet, _ in self.read() if len(packet.events))
        if not (corners := [(int(part.x.max()) + 1, int(part.y.max()) + 1) for part in parts]):
            raise FormatError("it holds neither events nor a sensor size")
        return Size(*map(max, zip(*corners, strict=True)))
