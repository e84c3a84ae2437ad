"""Identifies files by their content."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

from xxhash import xxh3_128

_PIECE_BYTES = 4 << 20  # After each piece, a thread must wait for the interpreter.


def file_sha256(path: Path) -> str:
    digest, buffer = hashlib.sha256(), memoryview(bytearray(min(path.stat().st_size + 1, _PIECE_BYTES)))
    with path.open("rb", buffering=0) as file:
        while size := file.readinto(buffer):
            digest.update(buffer[:size])
    return digest.hexdigest()


def content_sha256(path: Path) -> str:
    """Of a file, or of the visible files in a folder and their names."""
    return combined_sha256(files_in(path)) if path.is_dir() else file_sha256(path)


def files_in(path: Path) -> list[Path]:
    return sorted(file for file in path.glob("[!.]*") if file.is_file()) if path.is_dir() else [path]


def content_digest(files: Iterable[Path]) -> str:
    """For a cache, where a check costs as much as this. It is about ten times as quick as SHA-256."""
    digest = xxh3_128()
    for path in files:
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
    return digest.hexdigest()


def combined_sha256(files: Iterable[Path]) -> str:
    lines = sorted(f"{file_sha256(file)}  {file.name}\n" for file in files)
    return hashlib.sha256("".join(lines).encode(errors="surrogateescape")).hexdigest()
