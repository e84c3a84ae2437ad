"""A list of what is to be shot. Its progress is read from the takes, so it needs no state of its own."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from capture_app.common.wording import counted
from capture_app.schema.labels import split_tags
from capture_app.schema.schedule import Schedule
from capture_app.storage.library import LibraryEntry
from capture_app.storage.sheets import Sheet, read_sheets
from drivers.errors import FormatError

_TITLES = {
    "scene": ("scene", "scenename", "name", "shot", "shotname"),
    "cycles": ("cycles", "cyclespertake", "cyclestake", "cyclecount"),
    "takes": ("takes", "takecount", "takeswanted", "takesneeded"),
    "tags": ("tags", "tag"),
    "notes": ("notes", "note", "description", "comment", "comments"),
    "aperture": ("aperture", "ae", "apertureae"),
    "speed": ("speed", "va", "speedva"),
    "period": ("period", "tau", "τ", "periodτ"),
}
_SECONDS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1.0),
    **dict.fromkeys(("ms", "msec", "millisecond", "milliseconds"), 1e-3),
    **dict.fromkeys(("us", "μs", "microseconds"), 1e-6),
    **dict.fromkeys(("min", "mins", "minute", "minutes"), 60.0),
}
_SHARES = {"fraction": 1.0, "%": 0.01, "percent": 0.01, "pct": 0.01}
_UNITS = {"aperture": _SHARES, "speed": _SHARES, "period": _SECONDS}
_NO_UNIT = ("in", "optional", "default", "of", "max", "0", "1")  # As in "(0-1)".
_LAST_UNIT = rf"(?:[\W_]+in)?(?:[\W_]+(?:{'|'.join(_SECONDS | _SHARES)})|%)\W*$"
_COUNT_OF = r"^(?:number|num|no|nr|n)(?:of)?(?=(?:takes|cycles)$)"
_TOTALS = ("total", "totals", "sum")  # A last row by that name is no shot.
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

    def __str__(self) -> str:
        values = {"takes": self.takes, "cycles": self.cycles, **self.changes, "tags": ", ".join(self.tags)}
        stated = [f"{field} {value}" for field, value in (values | {"notes": self.notes}).items() if value]
        return " ".join(f"{self.key}: {'; '.join(stated)}".split())


@dataclass(frozen=True)
class ShotList:
    shots: list[Shot]
    titles: dict[str, str]  # Of the columns that were read, by field.
    unread: list[str]  # The other columns that hold anything.
    sheet: str | None = None
    other_sheets: tuple[str, ...] = ()

    @property
    def warning(self) -> str:
        names = [*(f"column '{title}'" for title in self.unread), *(f"sheet '{name}'" for name in self.other_sheets)]
        return f"Not read: {', '.join(names)}." if names else ""

    @property
    def reading(self) -> list[str]:
        """How the file was understood, in sentences."""
        takes, sheet = sum(shot.takes for shot in self.shots), f" from sheet '{self.sheet}'" if self.sheet else ""
        read = (field if title.casefold() == field else f"'{title}' as {field}" for field, title in self.titles.items())
        absent = [field for field in _TITLES if field not in self.titles]
        return [
            f"{counted(len(self.shots), 'shot')} and {counted(takes, 'take')}{sheet}.",
            f"Columns read: {', '.join(read)}.",
            *filter(None, [self.warning]),
            *[f"No column gives {', '.join(absent)}."] * bool(absent),
        ]


def _name(title: str) -> str:
    """Without its unit, or whatever else is in brackets."""
    bare = re.sub(r"[(\[].*?[)\]]", "", title.casefold())
    name, unitless = (re.sub(r"[\W_]", "", text) for text in (bare, re.sub(_LAST_UNIT, "", bare)))
    return unitless if any(unitless in _TITLES[field] for field in _UNITS) else re.sub(_COUNT_OF, "", name)


def _unit(field: str, title: str) -> float:
    """What a bare number under this title is multiplied by."""
    if field not in _UNITS:
        return 1.0
    words = re.findall(r"[^\W_]+|%", re.sub(r"\b([av])[\s_]([ea])(?![a-z])", r"\1\2", title.casefold()))
    words = [word for word in words if word not in (*_NO_UNIT, *_TITLES[field], _name(title))]
    factors = {_UNITS[field].get(word) for word in words if not (word == "100" and "%" in words)}
    if None in factors or len(factors) > 1:
        known = "s, ms or min" if field == "period" else "a fraction, or %"
        raise ValueError(f"the unit of '{title}' is not known. Give {known}")
    return next(iter(factors), None) or 1.0


def _columns(row: list[str]) -> dict[str, int]:
    """By field. Where two titles could give one, the likelier does."""
    titles = [_name(cell) for cell in row]
    found = ((field, [titles.index(name) for name in names if name in titles]) for field, names in _TITLES.items())
    return {field: places[0] for field, places in found if places}


def _number(field: str, text: str, unit: float) -> float | None:
    """A unit in the cell outranks the title's `unit`."""
    if text.casefold() in _NO_VALUE:
        return None
    number = r"'?\+?([0-9]*[.,]?[0-9]+(?:e[-+]?[0-9]{1,2})?)\s*(?:/\s*([1-9][0-9]*))?\s*(\S*)"
    typed, whole = re.fullmatch(number, text.casefold()), field not in _UNITS
    if typed and (factor := _UNITS.get(field, {}).get(typed[3]) if typed[3] else unit):
        written = float(typed[1].replace(",", ".")) / float(typed[2] or 1)
        if factor == _SHARES["%"] and not typed[3] and written <= 1:
            raise ValueError(f"{field} is '{text}' under a title in %. Write it with its sign, such as 25%")
        thousands = (whole or factor <= _SECONDS["ms"]) and re.fullmatch(r"[1-9][0-9]{0,2}[.,][0-9]{3}", typed[1])
        value = float(f"{written * factor:.15g}")
        fits = value.is_integer() and value < 10_000 if whole else field == "period" or value <= 1
        if value > 0 and fits and not thousands:
            return value
    wanted = "a time such as 2.5 s or 2500 ms" if field == "period" else "a fraction up to 1"
    raise ValueError(f"{field} is '{text}', and must be {'a whole number from 1 to 9999' if whole else wanted}")


def _shot(cells: dict[str, str], titles: dict[str, str], seen: Counter[str]) -> Shot:
    if not (scene := cells["scene"]):
        raise ValueError("the scene has no name")
    numbers = {
        name: _number(name, text, _unit(name, titles[name])) if (text := cells.get(name)) else None
        for name in ("cycles", "takes", *_UNITS)
    }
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


def _header_width(sheet: Sheet) -> float:
    """Under the right separator, CSV has its fullest header."""
    return max((len(_columns(row)) + len(row) / 1000 for row in sheet.rows[:50]), default=0)


def _headers(rows: list[list[str]]) -> list[tuple[int, int]]:
    return [(len(columns), -line) for line, row in enumerate(rows[:50]) if "scene" in (columns := _columns(row))]


def _unread(header: list[str], rows: list[list[str]], read: Iterable[int]) -> list[str]:
    filled = {place for row in rows for place, cell in enumerate(row) if cell.strip()} - set(read)
    return [" ".join(header[place].split()) or f"number {place + 1}" for place in sorted(filled)]


def read_shot_list(path: Path) -> ShotList:
    sheets = read_sheets(path) or [Sheet([])]
    if sheets[0].name is None:
        sheets = [max(sheets, key=_header_width)]
    sheet = next((sheet for sheet in sheets if _headers(sheet.rows)), sheets[0])
    rows, headers = sheet.rows, _headers(sheet.rows)
    if not headers:
        raise FormatError(f"{path} has no column titled 'scene'. It may also have: {', '.join(list(_TITLES)[1:])}.")
    first = -max(headers)[1]
    header, shots, seen = rows[first], [], Counter[str]()
    columns = _columns(header)
    titles = {field: " ".join(header[place].split()) for field, place in columns.items()}
    for number, row in enumerate(rows[first + 1 :], first + 2):
        cells = {field: row[place].strip() if place < len(row) else "" for field, place in columns.items()}
        try:
            if any(cell.strip() for cell in row[len(header) :]):
                raise ValueError("there are more cells than titles. Put quotes round text with a separator in it")
            total = cells["scene"].casefold().rstrip(":") in _TOTALS and not any(map(any, rows[number:]))
            if any(cells.values()) and row != header and not total and not row[0].startswith(("# ", "```")):
                shots.append(_shot(cells, titles, seen))
        except ValueError as error:
            raise FormatError(f"In row {number} of {path}, {error}.") from None
    if not shots:
        raise FormatError(f"{path} has titles but no shots.")
    others = tuple(str(other.name) for other in sheets if other is not sheet and any(map(any, other.rows)))
    return ShotList(shots, titles, _unread(header, rows[first + 1 :], columns.values()), sheet.name, others)


def takes_left(shots: Iterable[Shot], takes: Iterable[LibraryEntry]) -> list[int]:
    done = Counter(take.labels.shot for take in takes if take.usable)
    return [max(shot.takes - done[shot.key], 0) for shot in shots]
