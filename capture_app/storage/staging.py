"""A hidden folder in which output is made, on the disk where it will stay."""

import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from drivers.errors import UserError

UNFINISHED = ".unfinished-"

_LOCK_WAIT_S = 2.0  # Another run may hold the lock for a moment, to see whether it is abandoned.


@contextmanager
def locked(lock: Path, timeout: float) -> Iterator[None]:
    """Against other threads and processes. The system drops a lock when its process dies. Raises Timeout."""
    while True:
        with FileLock(lock, timeout=timeout):
            if not lock.exists():  # Its last holder removed it as we took it.
                continue
            try:
                yield
            finally:
                with suppress(OSError):  # Windows removes it on release.
                    lock.unlink()
            return


def clear_abandoned(folder: Path) -> None:
    """Removes what killed runs left in `folder`, and nothing of a run that is still going."""
    for lock in folder.glob(f"{UNFINISHED}{'[0-9a-f]' * 16}.lock"):
        with suppress(OSError), locked(lock, 0):
            shutil.rmtree(lock.with_suffix(""), ignore_errors=True)


@contextmanager
def staging_folder(parent: Path, target: Path) -> Iterator[Path]:
    """Yields an empty folder in `parent`. Only one run at a time gets one for a `target` of that name."""
    parent.mkdir(parents=True, exist_ok=True)
    clear_abandoned(parent)
    folder = parent / (UNFINISHED + hashlib.sha256(os.fsencode(target.name)).hexdigest()[:16])
    try:
        with locked(folder.with_name(f"{folder.name}.lock"), _LOCK_WAIT_S):
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            try:
                yield folder
            finally:
                shutil.rmtree(folder, ignore_errors=True)
    except Timeout:
        raise UserError(f"Another run is writing {target}. Wait for it, or choose another name.") from None
