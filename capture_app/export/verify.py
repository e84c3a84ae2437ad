"""Finds what there is to check under a path: takes, bare recordings, and what the app made of them."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from capture_app.sources import Progress
from capture_app.takes.integrity import IntegrityReport, check_bare_file, check_take
from capture_app.takes.library import is_take
from drivers.errors import UserError

Check = Callable[[Path, Progress], IntegrityReport]

_BARE_SUFFIXES = (".raw", ".dat")


def _find(path: Path, visited: set[Path]) -> Iterator[tuple[Path, Check]]:
    if path.is_file() and path.suffix.lower() in _BARE_SUFFIXES:
        yield path, check_bare_file
    elif path.is_dir() and is_take(path):
        yield path, check_take
    elif path.is_dir() and (real := path.resolve()) not in visited:  # Links may lead in a circle.
        visited.add(real)
        for child in sorted(path.iterdir()):
            if not child.name.startswith("."):
                yield from _find(child, visited)


def verify_path(path: Path, progress: Progress) -> Iterator[IntegrityReport]:
    """Any other folder is searched, to any depth."""
    if not path.exists():
        raise UserError(f"{path} does not exist.")
    if not (found := list(_find(path, set()))):
        raise UserError(f"{path} holds nothing to verify. Give a take, a folder of takes, or a batch's output.")

    def advance(done: int, share: float) -> None:
        progress((done + share) / len(found))

    for done, (item, check) in enumerate(found):
        yield check(item, partial(advance, done))
