"""Tables of t, x, y and p, as `.npz` or as text."""

import re
import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from drivers.errors import FormatError
from drivers.limits import MOST_TABLE_BYTES, check_size

_NAMES = (("t", "ts", "time", "timestamp", "timestamps"), ("x", "xs"), ("y", "ys"), ("p", "ps", "pol", "polarity"))
_SEPARATORS = str.maketrans(dict.fromkeys(",;\"'\u00a0", " "))


def read_table(path: Path) -> np.ndarray:
    """Returns N×4 float64."""
    check_size(path, MOST_TABLE_BYTES)
    try:
        table = _from_npz(path) if path.suffix.lower() == ".npz" else _from_text(path.read_text(encoding="utf-8-sig"))
        if not table.size:
            return np.zeros((0, 4))
        if table.ndim != 2 or table.shape[1] != 4:
            raise ValueError(f"its shape is {table.shape}")
        table = table.astype(np.float64)
        if not np.isfinite(table).all():
            raise ValueError("it holds a value that is not a number")
        if not np.isin(table[:, 3], (-1, 0, 1)).all():
            raise ValueError("its last column is not a polarity of 1, and 0 or -1")
        return table
    except (ValueError, TypeError, EOFError, MemoryError, zipfile.BadZipFile) as error:
        raise FormatError(f"Cannot read {path}: {error}. It must be a table of t, x, y and p.") from None


def _from_npz(path: Path) -> np.ndarray:
    with path.open("rb") as file, np.lib.npyio.NpzFile(file) as arrays:
        assert arrays.zip is not None
        check_size(path, MOST_TABLE_BYTES, sum(member.file_size for member in arrays.zip.infolist()))
        if "arr_0" not in arrays and len(arrays) != 1:
            raise ValueError(f"it holds {', '.join(arrays) or 'nothing'} instead of arr_0")
        return arrays["arr_0" if "arr_0" in arrays else arrays.files[0]]


def _from_text(text: str) -> np.ndarray:
    if re.search(r"\d,\d+[;\t]|\d,\d+ +\d+ +\d+ ", text[:4096]):  # Commas that cannot be separators are decimal marks.
        text = text.replace(",", ".")
    elif grouped := re.search(r"^[1-9]\d{0,2}(\.\d{3})+(?=;)", text[:4096], re.MULTILINE):
        raise ValueError(f"beside semicolons, {grouped[0]} may be a fraction or thousands. Save it with commas")
    text = re.sub(r"#(?=[A-Z/0]+[!?]|N/A)", "", text)  # A spreadsheet's error is not a comment.
    lines = text.replace("−", "-").translate(_SEPARATORS).splitlines()
    start = next((index for index, line in enumerate(lines) if sum(map(_is_number, _cells(line))) >= 2), len(lines))
    titles, columns = next(filter(None, map(_named_columns, lines[:start])), (4, None))
    if start == len(lines):
        if any(_is_number(cell) for line in lines for cell in _cells(line)):
            raise ValueError("no line holds four numbers")
        return np.zeros((0, 4))
    try:
        return np.loadtxt(lines[start:], ndmin=2, usecols=columns) if titles > 4 else _reordered(lines[start:], columns)
    except ValueError:
        raise ValueError(_first_bad_line(lines, start, columns or range(4), titles)) from None


def _reordered(lines: list[str], columns: list[int] | None) -> np.ndarray:
    table = np.loadtxt(lines, ndmin=2)
    return table[:, columns] if columns and table.shape[1] == 4 else table


def _cells(line: str) -> list[str]:
    return line.partition("#")[0].split()


def _is_number(cell: str) -> bool:
    return bool(re.fullmatch(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?", cell))


def _named_columns(line: str) -> tuple[int, list[int]] | None:
    """If the line is a header, returns its number of titles and where t, x, y and p are."""
    titles = re.findall(r"[a-z_]+", re.sub(r"[(\[].*?[)\]]", "", line.lower()))
    columns = [index for names in _NAMES for index, title in enumerate(titles) if title in names]
    prose = line.lstrip().startswith("#") and len(titles) > 4
    return (len(titles), columns) if len(columns) == 4 and not prose else None


def _first_bad_line(lines: list[str], start: int, columns: Sequence[int], titles: int) -> str:
    for number, cells in enumerate(map(_cells, lines[start:]), start + 1):
        if cells and not (max(columns) < len(cells) <= titles and all(_is_number(cells[index]) for index in columns)):
            return f"line {number} is '{' '.join(cells)[:40]}'"
    return "its lines differ in length"
