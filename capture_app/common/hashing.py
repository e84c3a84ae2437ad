"""Identifies files by their content."""

import hashlib
from collections.abc import Iterable
from pathlib import Path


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
