"""Finds what there is to check under a path: takes, bare recordings, and what the app made of them."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from capture_app.common.progress import Progress
from capture_app.export.check import check_output, is_output
from capture_app.export.publish.checksums import is_published_set
from capture_app.quality.integrity import IntegrityReport, check_bare_file, check_take
from capture_app.schema.batch import MANIFEST, PLAN
from capture_app.storage.library import is_take
from drivers.errors import UserError

Check = Callable[[Path, Progress], IntegrityReport]

_BARE_SUFFIXES = (".raw", ".dat")


def _is_bare(path: Path) -> bool:
    return path.suffix.lower() in _BARE_SUFFIXES and path.is_file()


def _find(path: Path, visited: set[Path], in_batch: bool = False) -> Iterator[tuple[Path, Check]]:
    """A take, or a folder of takes, may hold output too. What is in a batch or a set is checked by its listing."""
    if (real := path.resolve()) in visited:  # Links may lead in a circle.
        return
    visited.add(real)
    if take := is_take(path):
        yield path, check_take
    elif _is_bare(path):
        yield path, check_bare_file
    if not in_batch and is_output(path):
        yield path, check_output
        in_batch = (path / MANIFEST).is_file() or (path / PLAN).is_file() or is_published_set(path)
    for child in sorted(path.glob("[!.]*")):
        if child.is_dir() or (not take and _is_bare(child)):
            yield from _find(child, visited, in_batch)


def verify_path(path: Path, progress: Progress) -> Iterator[IntegrityReport]:
    """Folders are searched, to any depth."""
    if not path.exists():
        raise UserError(f"{path} does not exist.")
    if not (found := list(_find(path, set()))):
        raise UserError(f"{path} holds nothing to verify. Give a take, a folder of takes, or the app's output.")

    def advance(done: int, share: float) -> None:
        progress((done + share) / len(found))

    for done, (item, check) in enumerate(found):
        yield check(item, partial(advance, done))
