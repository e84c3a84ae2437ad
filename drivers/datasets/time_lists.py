"""Text files with a time on each line: a data set's frames, or the times that a user wants frames at."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from drivers.datasets.text_tables import is_number
from drivers.datasets.time_units import named_unit
from drivers.errors import FormatError
from drivers.limits import MAX_TIME_LIST_BYTES, check_size


class TimeList(NamedTuple):
    times: np.ndarray  # In the file's own unit.
    names: list[str]  # What follows each time on its line.
    unit: str | None  # If a title states it.


_TIME_TITLE = re.compile(r"(?:\w+_)?(?:t|ts|times?|timestamps?)(?:_(\w+))?", re.IGNORECASE)
_COMMENT = re.compile(r"#(?![A-Z]+[/!?])|```")  # A spreadsheet's error is none.


def _cells(line: str) -> list[str]:
    if re.search(r"[;\t]", line):  # Commas that are not separators are decimal marks.
        line = re.sub(r"(?<=\d),(?=\d)", ".", line)
    return [cell for cell in re.split(r"[\s,;\"']+", line.replace("−", "-")) if cell]


def _titled_column(line: str) -> tuple[int, int, str | None] | None:
    """If the line is a header, returns the place of the times, the number of titles, and any unit."""
    line = re.sub(r"\s*[(\[](\w+)[)\]]|\s+in\s+(\w+)", r"_\1\2", line.lstrip("# "))
    parts = re.split(r"[,;\t]", line) if re.search(r"[,;\t]", line) else line.split()
    titles = ["_".join(re.findall(r"\w+", part)) for part in parts]
    found = ((place, title) for place, title in enumerate(map(_TIME_TITLE.fullmatch, titles)) if title)
    return next(((place, len(titles), named_unit(title[1] or "")) for place, title in found), None)


def _time_place(rows: list[list[str]]) -> int:
    """Without titles, the time is first, or follows the frame's number."""
    counts = [cells[0] for cells in rows if len(cells) > 1 and is_number(cells[1]) and cells[0].isdecimal()]
    return int(len(counts) == len(rows) > 1 and bool((np.diff(np.array(counts, np.float64)) == 1).all()))


def read_time_list(path: Path) -> TimeList:
    """Each line is a time, which a file's name may follow. Titles may name the times among other columns."""
    text = check_size(path, MAX_TIME_LIST_BYTES).read_text(encoding="utf-8-sig", errors="replace")
    lines: list[tuple[int, str, list[str]]] = []
    header = None
    for number, line in enumerate(text.splitlines(), 1):
        cells = _cells(line)
        comment = not cells or _COMMENT.match(cells[0])
        data = not comment and re.match(r"[-+.#]?\d|#|(nan|inf|n/a)$", cells[0], re.IGNORECASE)
        if not comment and (lines or data or (header and any(map(is_number, cells)))):
            lines.append((number, line, cells))
        elif not lines:
            header = _titled_column(line) or header
    if not lines:
        raise FormatError(f"{path} holds no times. It must be text in UTF-8, with one time on each line.")
    if header and header[1] > len(lines[0][2]) == 1:  # Those were words about the one column, not titles.
        header = 0, 1, header[2]
    place = header[0] if header else _time_place([cells for _, _, cells in lines])
    place, width, unit = header or (place, place + 1, None)
    for number, line, cells in lines:
        more_numbers = len(cells) > width and re.fullmatch(r"[-+.\d]+", cells[width])
        if len(cells) <= place or not is_number(cells[place]) or more_numbers:
            raise FormatError(
                f"Line {number} of {path} is {line.strip()[:40]!r}. Each line must hold one time, with a point as its "
                "decimal mark and no mark between thousands. Among other columns, give it the title 'time'."
            )
    values = [cells[place] for _, _, cells in lines]
    whole = all(re.fullmatch(r"[-+]?[0-9]{1,19}", value) and abs(int(value)) < 1 << 63 for value in values)
    times = np.array([int(value) if whole else float(value) for value in values])
    if not np.isfinite(times).all():
        raise FormatError(f"{path} holds a number that is too large to be a time.")
    return TimeList(times, [" ".join(cells[place + 1 :]) for _, _, cells in lines], unit)
