"""What the operator says of a take. It has a file of its own, which can change while the recorder writes the others."""

from pathlib import Path
from typing import Literal, Self

from capture_app.schema.json_file import VersionedJson

LABELS = "labels.json"

Choice = Literal["undecided", "keep", "reject"]


class Labels(VersionedJson):
    scene: str = ""
    tags: tuple[str, ...] = ()
    notes: str = ""
    shot: str = ""  # Its row in a shot list.
    choice: Choice = "undecided"

    @classmethod
    def of(cls, take: Path) -> Self:
        return cls.load(take / LABELS) if (take / LABELS).exists() else cls()


def split_tags(text: str) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, text.replace(";", ",").split(","))))
