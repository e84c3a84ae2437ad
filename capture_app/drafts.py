"""Output appears whole, or not at all."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from drivers.errors import UserError

UNFINISHED = ".unfinished-"


def holds_something(path: Path) -> bool:
    """What an interrupted run left behind does not count."""
    if path.is_dir():
        return any(not entry.name.startswith(UNFINISHED) for entry in path.iterdir())
    return path.exists() and path.stat().st_size > 0


def check_free(path: Path, folder: bool, overwrite: bool) -> None:
    if path.exists() and path.is_dir() != folder:
        raise UserError(f"{path} is a {'file' if folder else 'folder'}. Choose another --out.")
    if not overwrite and holds_something(path):
        raise UserError(f"{path} already exists and is not empty. Choose another --out, or add --overwrite.")


@contextmanager
def draft_file(path: Path, overwrite: bool) -> Iterator[Path]:
    check_free(path, False, overwrite)
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=UNFINISHED, dir=path.parent) as scratch:
        yield (draft := Path(scratch) / f"draft{path.suffix}")
        draft.replace(path)


@contextmanager
def draft_folder(path: Path, overwrite: bool, *own: str) -> Iterator[Path]:
    """Earlier output is what matches the patterns in `own`. Whatever else is in the folder is the user's."""
    check_free(path, True, overwrite)
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=UNFINISHED, dir=path if path.is_dir() else path.parent) as scratch:
        (draft := Path(scratch) / "draft").mkdir()
        yield draft
        if not path.exists():
            draft.rename(path)
            return
        for old in [entry for pattern in own for entry in path.glob(pattern)]:
            shutil.rmtree(old) if old.is_dir() else old.unlink()
        for entry in list(draft.iterdir()):
            entry.replace(path / entry.name)
