"""Text files with a time on each line: a data set's frames, or the times that a user wants frames at."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from drivers.errors import FormatError
from drivers.footage.text_tables import is_number
from drivers.footage.time_units import named_unit
from drivers.limits import MOST_TIME_LIST_BYTES, check_size


class TimeList(NamedTuple):
    times: np.ndarray  # In the file's own unit.
    names: list[str]  # What follows each time on its line.
    unit: str | None  # If a title states it.


def read_time_list(path: Path) -> TimeList:
    """Each line is a time, which may follow the frame's number and be followed by its file's name."""
    text = check_size(path, MOST_TIME_LIST_BYTES).read_text(encoding="utf-8-sig", errors="replace")
    rows: list[tuple[list[str], str]] = []
    unit = None
    for number, line in enumerate(text.splitlines(), 1):
        cells = [cell for cell in re.split(r"[\s,;\"']+", line.replace("−", "-")) if cell]
        count = next((index for index, cell in enumerate(cells) if not is_number(cell)), len(cells))
        if count and (count <= 2 and (not rows or count == len(rows[0][0]))):
            rows.append((cells[:count], " ".join(cells[count:])))
        elif not rows and not count and not re.match(r"[-+]?\d|#[A-Z]+[/!?]", "".join(cells[:1])):
            titled = re.search(r"\b(?:t|ts|time\w*?)(?:_|\s*[(\[]|\s+in\s+)([^\W\d_]+)", line, re.IGNORECASE)
            unit = named_unit(titled[1]) if titled else unit
        elif cells and not re.match(r"#(?![A-Z]+[/!?])", cells[0]):
            raise FormatError(f"Line {number} of {path} is {line.strip()[:40]!r}. Each line must hold one time.")
    if not rows:
        raise FormatError(f"{path} holds no times. It must be text in UTF-8, with one time on each line.")
    if len(rows[0][0]) == 2:
        counted = np.array([float(cells[0]) for cells, _ in rows])
        if (np.diff(counted) != 1).any() or (counted % 1).any() or len(rows) == 1:
            raise FormatError(
                f"The lines of {path} hold two numbers, such as {' and '.join(rows[0][0])}. Each must hold one time, "
                "with a point as its decimal mark and no mark between thousands."
            )
    values = [cells[-1] for cells, _ in rows]
    whole = all(re.fullmatch(r"[-+]?[0-9]{1,19}", value) and abs(int(value)) < 1 << 63 for value in values)
    times = np.array([int(value) if whole else float(value) for value in values])
    if not np.isfinite(times).all():
        raise FormatError(f"{path} holds a number that is too large to be a time.")
    return TimeList(times, [name for _, name in rows], unit)
