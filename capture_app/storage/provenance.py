"""What an output was made from, by content. Names and time stamps say nothing about that."""

import hashlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Self

from pydantic import BaseModel, JsonValue

from capture_app import __version__


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def content_sha256(path: Path) -> str:
    """Of a file, or of the visible files in a folder and their names."""
    if not path.is_dir():
        return file_sha256(path)
    return combined_sha256(file for file in path.glob("[!.]*") if file.is_file())


def combined_sha256(files: Iterable[Path]) -> str:
    lines = sorted(f"{file_sha256(file)}  {file.name}\n" for file in files)
    return hashlib.sha256("".join(lines).encode(errors="surrogateescape")).hexdigest()


class Provenance(BaseModel):
    """Equal provenance means equal output, so it also serves as a cache's key."""

    inputs: dict[str, str] = {}  # The SHA-256 of each, by its role, such as "events".
    options: dict[str, JsonValue] = {}
    app_version: str = __version__

    @classmethod
    def of(cls, inputs: Mapping[str, Path], **options: JsonValue) -> Self:
        return cls(inputs={role: content_sha256(path) for role, path in inputs.items()}, options=options)
