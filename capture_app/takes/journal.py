"""A take's journal: one JSON object a line, only ever appended to."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError


class Entry(BaseModel):
    kind: str
    host_s: float  # On the host's monotonic clock.
    t_us: int  # The same instant on the sensor's clock, as well as the host can tell.
    details: dict[str, Any] = {}

    def line(self) -> bytes:
        return self.model_dump_json().encode() + b"\n"


def read_journal(path: Path) -> list[Entry]:
    """The journal is only a cross-check: a missing one, or a line that was cut off, does not keep a take shut."""
    entries = []
    with suppress(FileNotFoundError), path.open("rb") as file:
        for line in file:
            with suppress(ValidationError):
                entries.append(Entry.model_validate_json(line))
    return entries
