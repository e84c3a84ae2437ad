"""A take as a source while it is being recorded. Read to its end, it gives what the finished take would."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np
from xxhash import xxh3_128
from zlib_ng.zlib_ng import crc32

from capture_app.common.progress import Progress
from capture_app.schema.journal import parse_entry
from capture_app.schema.take import EVENTS, JOURNAL, calibration_files
from capture_app.storage.source import Source
from drivers.formats.checksums import ChecksumBlock, checksums_path, parse_row
from drivers.formats.events import EventPacket
from drivers.formats.evt3 import Evt3Decoder
from drivers.formats.reader import Bookmark

_JOURNAL_LEAD_US = 150_000  # A move can be seen a little before its command, so the journal must be this far ahead.


def _new_lines(file: BinaryIO) -> Iterator[bytes]:
    """A line that is only half written is left for the next call."""
    while (line := file.readline()).endswith(b"\n"):
        yield line
    file.seek(-len(line), 1)


class GrowingTake(Source):
    """`wait` is called whenever there is nothing new. It returns whether the take had been closed before that call."""

    def __init__(self, folder: Path, wait: Callable[[], bool]) -> None:
        # take.json is complete once there is a row for some events, after the title, the columns and the header's.
        while checksums_path(folder / EVENTS).read_bytes().count(b"\n") <= 3 and not wait():
            pass
        super().__init__(folder)
        self.growing, self._wait, self._astray = True, wait, False
        self._calibrated, self.journal = Source(folder), []
        self.drift = self._drift  # type: ignore[assignment]

    def changed(self) -> bool:
        """Also if the finished take would read otherwise."""
        return self._astray or (not self.growing and super().changed())

    def read(
        self, progress: Progress | None = None, start: Bookmark | None = None
    ) -> Iterator[tuple[EventPacket, Bookmark]]:
        if not self.growing:
            yield from super().read(progress, start)
        else:
            for packet, place in self._follow():
                yield self.roi.crop(packet) if self.roi else packet, place

    def _follow(self) -> Iterator[tuple[EventPacket, Bookmark]]:
        decoder, digest, offset = Evt3Decoder(self.file.size), xxh3_128(), 0
        with (self.path / EVENTS).open("rb") as events:
            for block in self._blocks():
                digest.update(data := events.read(block.size))
                self._astray |= crc32(data) != block.crc
                if block.offset:
                    packet = decoder.feed(data)
                    yield packet, Bookmark(offset := offset + len(data), packet.until_us)
            packet = decoder.feed(b"", last=True)
            yield packet, Bookmark(offset, packet.until_us)
            self._astray |= events.tell() != (self.path / EVENTS).stat().st_size
        self._astray |= not any(entry.kind == "end" for entry in self.journal)
        super().__init__(self.path)
        self.growing, self._digests = False, {"events": digest.hexdigest()}

    def _blocks(self) -> Iterator[ChecksumBlock]:
        """The recorder writes a block's row only once its events and the journal are on the disk."""
        waiting: list[ChecksumBlock] = []
        with checksums_path(self.path / EVENTS).open("rb") as table, (self.path / JOURNAL).open("rb") as journal:
            closed = False
            while True:
                waiting += filter(None, map(parse_row, _new_lines(table)))
                self.journal += filter(None, map(parse_entry, _new_lines(journal)))
                due = sum(closed or block.end_us <= waiting[-1].end_us - _JOURNAL_LEAD_US for block in waiting)
                yield from waiting[:due]
                if closed:
                    return
                closed, waiting = not due and self._wait(), waiting[due:]

    def _drift(self, t_us: int) -> np.ndarray | None:
        if len(calibration_files(self.path)) != len(self._calibrated.calibrations):
            self._calibrated = Source(self.path)
        self._calibrated.journal = self.journal
        return self._calibrated.drift(t_us) if self._calibrated.drift else None
