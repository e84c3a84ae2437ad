"""Tables of numbers as text, as programs and people save them."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from drivers.datasets.columns import Table, find_columns, not_a_table
from drivers.datasets.containers import Unreadable
from drivers.datasets.text_numbers import parse_rows
from drivers.datasets.time_units import named_unit
from drivers.errors import FormatError
from drivers.formats.events import Columns, Size

_HEAD_BYTES, _BLOCK_BYTES = 1 << 16, 1 << 21
_SEPARATORS = str.maketrans(dict.fromkeys(",;\"'\u00a0\ufeff", " "))
_SPELLINGS = {"−".encode(): b"-", "\u00a0".encode(): b" ", "\ufeff".encode(): b""}
_SPREADSHEET_ERROR = re.compile(rb"#(?=[A-Z/0]+[!?]|N/A)")  # It is not a comment.


def _cells(line: str) -> list[str]:
    return line.partition("#")[0].translate(_SEPARATORS).split()


def is_number(cell: str) -> bool:
    return bool(re.fullmatch(r"[-+−]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?", cell))


def _titles(line: str) -> list[str]:
    """A unit in brackets stays with its title."""
    return re.findall(r"[^\W\d]\w*(?:\s*[(\[].*?[)\]])?", line)


class TextTable(Table):
    """Lines of t, x, y and p, or in the order of a line of titles. E2VID's files begin with the sensor's size."""

    def __init__(self, path: Path) -> None:
        self.path, self.end = path, path.stat().st_size
        with path.open("rb") as file:
            head = file.read(_HEAD_BYTES)
        if b"\0" in head[:256]:
            raise not_a_table(self.path, "it is not text in UTF-8")
        self._decimal_comma = bool(re.search(rb"\d,\d+\"?[;\t]|\d,\d+ +\d+ +\d+ ", head[:4096]))
        grouped = re.search(rb"^[1-9]\d{0,2}(\.\d{3})+(?=;)", head[:4096], re.MULTILINE)
        if grouped and not self._decimal_comma:
            raise not_a_table(
                self.path,
                f"beside semicolons, {grouped[0].decode()} may be a fraction or thousands. Save it with commas",
            )
        self._targets, self._start = np.arange(4), 0
        for raw in head.splitlines(keepends=True):
            line = _SPREADSHEET_ERROR.sub(b"", raw).decode(errors="replace")
            cells = _cells(line)
            if not self.sensor and len(cells) == 2 and all(re.fullmatch("[0-9]{1,4}", cell) for cell in cells):
                self.sensor = Size(*map(int, cells))
            elif sum(map(is_number, cells)) >= 2:
                break
            else:
                self._read_titles(line)
            self._start += len(raw)
        else:
            if self.end > len(head) or (not self.sensor and any(map(is_number, _cells(head.decode(errors="replace"))))):
                raise not_a_table(self.path, "no line holds four numbers")

    def chunks(self, offset: int = 0) -> Iterator[tuple[Columns, int]]:
        offset = max(offset, self._start)
        with self.path.open("rb") as file:
            file.seek(offset)
            while block := file.read(_BLOCK_BYTES):
                if len(block) == _BLOCK_BYTES:
                    whole = max(block.rfind(b"\n"), block.rfind(b"\r", -_HEAD_BYTES)) + 1
                    block = block[: whole or None]
                    file.seek(offset + len(block))
                text = self._plain(block)
                table = np.empty((4, len(text) // 8 + 1))
                rows, bad = parse_rows(np.frombuffer(text, np.uint8), self._targets, table)
                if bad >= 0 and not self._is_cut_short(block, text[bad:], rows or offset > self._start):
                    raise self._bad_line(offset, text, bad)
                offset += len(block)
                yield (table[0, :rows], table[1, :rows], table[2, :rows], table[3, :rows]), offset
                if bad >= 0:
                    raise Unreadable("its last line is cut off")

    def _read_titles(self, line: str) -> None:
        titles = _titles(line)
        prose = line.lstrip().startswith("#") and len(titles) > 4
        if (named := find_columns(titles)) and not prose:
            self._targets = np.array([named.index(title) if title in named else -1 for title in titles])
            self.unit = named_unit(named[0])
            if np.count_nonzero(self._targets >= 0) > 4:
                raise not_a_table(self.path, "two of its columns have the same title")
            if len(titles) > 4 and self._targets[-1] < 0:  # A last column of notes may hold many words.
                self._targets = np.append(self._targets, [-1] * 256)

    def _plain(self, block: bytes) -> bytes:
        if not block.isascii():
            for typed, plain in _SPELLINGS.items():
                block = block.replace(typed, plain)
        if b"#" in block:
            block = _SPREADSHEET_ERROR.sub(b"", block)
        if self._decimal_comma:
            block = block.replace(b",", b".")
        return block if block.endswith(b"\n") else block + b"\n"

    @staticmethod
    def _is_cut_short(block: bytes, rest: bytes, after_others: int) -> bool:
        last = not block.endswith((b"\n", b"\r")) and len(rest.splitlines()) == 1
        return bool(after_others) and last and len(_cells(rest.decode(errors="replace").rstrip("-\n"))) < 4

    def _bad_line(self, offset: int, text: bytes, bad: int) -> FormatError:
        number = 1 + len(text[:bad].splitlines())
        with self.path.open("rb") as file:
            for start in range(0, offset, _BLOCK_BYTES):
                number += file.read(min(_BLOCK_BYTES, offset - start)).count(b"\n")
        line = " ".join(text[bad : bad + 200].splitlines()[0].decode(errors="replace").split())
        return not_a_table(self.path, f"line {number} is {line[:40]!r}")
