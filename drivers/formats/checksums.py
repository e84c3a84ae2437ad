"""Block checksums of a RAW file, in a table beside it. Each row stands alone, so a cut-off table still serves."""

from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

from zlib_ng.zlib_ng import crc32  # Ten times as fast as the standard library's.

from drivers.errors import FormatError
from drivers.formats.events import Loss, LossKind

FORMAT = 2

_TITLE = b"# AE2VID Capture checksums, format "
_COLUMNS = b"offset,bytes,start_us,end_us,crc32,row_crc32\n"
_BLOCK_BYTES, _BLOCK_US = 1 << 20, 20_000  # A block ends with the write that reaches either.
_TIME_STEP_US = 2 << 12  # A row's times are those of TIME_HIGH words, and the block after it may lack its context.
_MAX_ROW_BYTES = 200
_PIECE_BYTES = 1 << 22


def checksums_path(events: Path) -> Path:
    return events.with_suffix(".crc32")


class ChecksumBlock(NamedTuple):
    offset: int  # From the file's first byte.
    size: int
    start_us: int  # The header has -1 for both times.
    end_us: int
    crc: int | None  # None if the block is known to be damaged.

    @property
    def end(self) -> int:
        return self.offset + self.size

    @property
    def loss(self) -> Loss:
        """What it costs if it is damaged."""
        if self.end_us < 0:
            return Loss(LossKind.HEADER, 0, 0)
        return Loss(LossKind.CHECKSUM, self.start_us, self.end_us + _TIME_STEP_US)

    def row(self) -> bytes:
        text = b"%d,%d,%d,%d,%08x" % (self.offset, self.size, self.start_us, self.end_us, self.crc or 0)
        return b"%s,%08x\n" % (text, crc32(text))

    def is_at(self, file: BinaryIO, shift: int = 0) -> bool:
        if self.crc is None or self.offset + shift < 0:
            return False
        file.seek(self.offset + shift)
        crc, left = 0, self.size
        while left and (data := file.read(min(left, _PIECE_BYTES))):
            crc, left = crc32(data, crc), left - len(data)
        return not left and crc == self.crc


class ChecksumWriter:
    """Makes the table's text. Write it only once the events are on the disk, or a power cut would look like damage."""

    def __init__(self, header: bytes) -> None:
        first = ChecksumBlock(0, len(header), -1, -1, crc32(header))
        self._rows = [b"%s%d\n" % (_TITLE, FORMAT), _COLUMNS, first.row()]
        self._offset, self._size, self._crc = first.end, 0, 0
        self._start_us = self._end_us = -1

    def add(self, data: bytes | memoryview, start_us: int, end_us: int) -> None:
        if not self._size:
            self._start_us = start_us
        self._crc, self._end_us = crc32(data, self._crc), end_us
        self._size += memoryview(data).nbytes
        if self._size >= _BLOCK_BYTES or end_us - self._start_us >= _BLOCK_US:
            self._end_block()

    def pop_text(self) -> bytes:
        """Returns the rows for all that was added since the last call."""
        self._end_block()
        rows, self._rows = self._rows, []
        return b"".join(rows)

    def _end_block(self) -> None:
        if self._size:
            self._rows.append(ChecksumBlock(self._offset, self._size, self._start_us, self._end_us, self._crc).row())
            self._offset, self._size, self._crc = self._offset + self._size, 0, 0


def parse_row(row: bytes) -> ChecksumBlock | None:
    try:
        offset, size, start_us, end_us, crc, _ = row.split(b",")
        block = ChecksumBlock(int(offset), int(size), int(start_us), int(end_us), int(crc, 16))
    except ValueError:
        return None
    return block if block.row() == row.replace(b"\r\n", b"\n") else None


class Checksums:
    """The blocks of a file, each where it now lies. Without a table there are none."""

    def __init__(self, events: Path) -> None:
        self._events, self.path = events, checksums_path(events)
        self.blocks: list[ChecksumBlock] = []
        self.bad_rows: list[int] = []  # Line numbers. The table's own damage says nothing of the events.
        if self.path.is_file():
            self._load()
            self._follow_splice()

    @property
    def covered_bytes(self) -> int:
        return sum(block.size for block in self.blocks)

    def check(self) -> Iterator[tuple[ChecksumBlock, bool]]:
        """Yields each block, and whether it is whole."""
        with self._events.open("rb") as file:
            for block in self.blocks:
                yield block, block.is_at(file)

    def _load(self) -> None:
        with self.path.open("rb") as file:
            for number, line in enumerate(iter(lambda: file.readline(_MAX_ROW_BYTES), b""), 1):
                if number == 1 and (version := line.removeprefix(_TITLE).strip()).isdigit():
                    if int(version) > FORMAT:
                        raise FormatError(
                            f"{self.path.name} has format version {int(version)}, "
                            f"and this app reads up to {FORMAT}. Upgrade the app"
                        )
                elif (block := parse_row(line)) and block.offset >= (self.blocks[-1].end if self.blocks else 0):
                    self.blocks.append(block)
                elif line.strip() != _COLUMNS.strip() and (line.endswith(b"\n") or file.peek(1)):
                    self.bad_rows.append(number)  # A last row that is cut short is only a recording's end.

    def _follow_splice(self) -> None:
        """If bytes were cut out or put in, the blocks behind that place are whole, but have moved."""
        blocks, size = self.blocks, self._events.stat().st_size
        if not blocks or not (shift := size - blocks[-1].end):
            return
        with self._events.open("rb") as file:
            moved = len(blocks)
            while moved and blocks[moved - 1].is_at(file, shift):
                moved -= 1
            if moved == len(blocks) and shift > 0:
                return  # The file goes on beyond its table.
            end = blocks[moved].offset + shift if moved < len(blocks) else size
            kept = moved
            while kept and not (blocks[kept - 1].end <= end and blocks[kept - 1].is_at(file)):
                kept -= 1
        offset, start_us = (blocks[kept - 1].end, blocks[kept - 1].end_us) if kept else (0, -1)
        end_us = blocks[moved - 1].end_us if kept else -1
        splice = ChecksumBlock(offset, end - offset, max(start_us, 0) if end_us >= 0 else -1, end_us, None)
        self.blocks = [*blocks[:kept], splice, *(one._replace(offset=one.offset + shift) for one in blocks[moved:])]
