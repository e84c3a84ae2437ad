"""A take's journal: one JSON object a line, only ever appended to."""

from collections.abc import Iterator
from contextlib import suppress
from numbers import Real
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from drivers.limits import MAX_JOURNAL_LINE_BYTES

_MOVE = {"position": int, "ramp_s": Real}
_DETAILS: dict[str, dict[str, type]] = {  # What readers rely on, by kind.
    "closing": _MOVE,
    "opening": _MOVE,
    "schedule": {"aperture": Real, "speed": Real},
    "warning": {"message": str},
    "fault": {"message": str},
    "end": {"ending": str},
}


class JournalEntry(BaseModel):
    kind: str
    host_s: float  # On the host's monotonic clock.
    t_us: int  # The same instant on the sensor's clock, as well as the host can tell.
    details: dict[str, Any] = {}

    def line(self) -> bytes:
        return self.model_dump_json().encode() + b"\n"


def parse_entry(line: bytes) -> JournalEntry | None:
    try:
        entry = JournalEntry.model_validate_json(line)
    except ValidationError:
        return None
    usable = all(isinstance(entry.details.get(name), kind) for name, kind in _DETAILS.get(entry.kind, {}).items())
    return entry if usable else None


def _lines(path: Path) -> Iterator[JournalEntry | None]:
    with path.open("rb") as file:
        while line := file.readline(MAX_JOURNAL_LINE_BYTES):
            yield parse_entry(line)


def read_journal(path: Path) -> list[JournalEntry]:
    """The journal is only a cross-check: a missing one, or a damaged or overlong line, does not keep a take shut."""
    with suppress(FileNotFoundError):
        return [entry for entry in _lines(path) if entry]
    return []


def unreadable_lines(path: Path, cut_off: bool) -> list[int]:
    """A journal that was `cut_off` may end in mid-line."""
    lines = list(_lines(path))
    return [number for number, entry in enumerate(lines[:-1] if cut_off else lines, 1) if entry is None]
