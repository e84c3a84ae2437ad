"""A list of what is to be shot. Its progress is read from the takes, so it needs no state of its own."""

import csv
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from io import StringIO
from pathlib import Path

from capture_app.capture.schedule import Schedule
from capture_app.takes.labels import split_tags
from capture_app.takes.library import Shelved
from drivers.errors import FormatError
from drivers.limits import MOST_SETTINGS_BYTES, check_size

_TITLES = {
    "scene": ("scene", "scenename", "name", "shot", "shotname"),
    "cycles": ("cycles",),
    "takes": ("takes",),
    "tags": ("tags", "tag"),
    "notes": ("notes", "note", "description", "comment", "comments"),
    "aperture": ("aperture", "ae", "apertureae"),
    "speed": ("speed", "va", "speedva"),
    "period": ("period", "tau", "τ", "periodτ"),
}
_NO_VALUE = ("", "-", "–", "—", "n/a", "na", "none", "null")


@dataclass(frozen=True)
class Shot:
    key: str  # Its scene, numbered if the list repeats that.
    scene: str
    tags: tuple[str, ...]
    notes: str
    cycles: int | None
    takes: int
    changes: dict[str, float]  # To the schedule.

    def schedule(self, base: Schedule) -> Schedule:
        return replace(base, **self.changes)


def _columns(row: list[str]) -> dict[str, int]:
    """By field. Where two titles could give one, the likelier does."""
    titles = [re.sub(r"[(\[].*?[)\]]|[\W_]", "", cell.casefold()) for cell in row]
    found = ((field, [titles.index(name) for name in names if name in titles]) for field, names in _TITLES.items())
    return {field: places[0] for field, places in found if places}


def _number(field: str, text: str) -> float | None:
    if text.casefold() in _NO_VALUE:
        return None
    typed = re.fullmatch(r"'?\+?([0-9]*[.,]?[0-9]+(?:[eE][-+]?[0-9]{1,2})?)\s*(?:/\s*([1-9][0-9]*)|(%)|s|sec)?", text)
    whole = field in ("cycles", "takes")
    if typed and not (field in ("cycles", "takes") and re.search(r"[1-9][.,][0-9]{3}$", text)):
        value = float(typed[1].replace(",", ".")) / float(typed[2] or (100 if typed[3] else 1))
        if value > 0 and (value.is_integer() and value < 10_000 if whole else field == "period" or value <= 1):
            return value
    wanted = "a whole number from 1 to 9999" if whole else "seconds" if field == "period" else "a fraction up to 1"
    raise ValueError(f"{field} is '{text}', and must be {wanted}")


def _shot(cells: dict[str, str], seen: Counter[str]) -> Shot:
    if not (scene := cells["scene"]):
        raise ValueError("the scene has no name")
    numbers = {name: _number(name, cells.get(name, "")) for name in ("cycles", "takes", "aperture", "speed", "period")}
    cycles, takes = numbers.pop("cycles"), numbers.pop("takes")
    seen[scene] += 1
    return Shot(
        key=scene if seen[scene] == 1 else f"{scene} ({seen[scene]})",
        scene=scene,
        tags=split_tags(cells.get("tags", "")),
        notes=cells.get("notes", ""),
        cycles=int(cycles) if cycles else None,
        takes=int(takes or 1),
        changes={name: value for name, value in numbers.items() if value},
    )


def _table(text: str) -> list[list[str]]:
    """Returns the rows under the separator that gives the fullest header."""
    tables = [list(csv.reader(StringIO(text), delimiter=mark, skipinitialspace=True)) for mark in ",;\t|"]
    return max(tables, key=lambda rows: max((len(_columns(row)) + len(row) / 1000 for row in rows[:50]), default=0))


def read_shot_list(path: Path) -> list[Shot]:
    check_size(path, MOST_SETTINGS_BYTES)
    try:
        rows = _table(path.read_text("utf-8-sig"))
    except (UnicodeDecodeError, csv.Error):
        raise FormatError(f"{path} is not CSV in UTF-8. In the spreadsheet, save it as 'CSV UTF-8'.") from None
    headers = [(len(columns), -line) for line, row in enumerate(rows[:50]) if "scene" in (columns := _columns(row))]
    if not headers:
        raise FormatError(f"{path} has no column titled 'scene'. It may also have: {', '.join(list(_TITLES)[1:])}.")
    first = -max(headers)[1]
    header, shots, seen = rows[first], [], Counter[str]()
    columns = _columns(header)
    for number, row in enumerate(rows[first + 1 :], first + 2):
        cells = {field: row[place].strip() if place < len(row) else "" for field, place in columns.items()}
        try:
            if any(cell.strip() for cell in row[len(header) :]):
                raise ValueError("there are more cells than titles. Put quotes round text with a separator in it")
            if any(cells.values()) and row != header and not row[0].startswith(("# ", "```")):
                shots.append(_shot(cells, seen))
        except ValueError as error:
            raise FormatError(f"In row {number} of {path}, {error}.") from None
    if not shots:
        raise FormatError(f"{path} has titles but no shots.")
    return shots


def takes_left(shots: Iterable[Shot], takes: Iterable[Shelved]) -> list[int]:
    done = Counter(take.labels.shot for take in takes if take.usable)
    return [max(shot.takes - done[shot.key], 0) for shot in shots]
