"""Gives a verdict to a take whose recorder never got to, and holds a stored one against the file."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

from capture_app import __version__
from capture_app.common.progress import Progress
from capture_app.quality.scoring import scored
from capture_app.quality.verdict import current_verdict, judge, with_file_problems
from capture_app.schema.take import EVENTS, LOCK, METADATA, RESERVE, Ending, Take
from capture_app.storage.library import LibraryEntry
from capture_app.storage.source import Source
from drivers.errors import UserError
from drivers.formats.checksums import Checksums


def being_recorded(folder: Path) -> bool:
    """The system drops a lock when its process dies, however it dies."""
    if not (folder / LOCK).exists():
        return False
    try:
        with FileLock(folder / LOCK, timeout=0):
            return False
    except Timeout:
        return True
    except OSError:
        return False


def recover(folder: Path, progress: Progress | None = None) -> Take | None:
    """Returns the take, with a verdict unless it is still being recorded. The events are never touched."""
    source = Source(folder)
    if (take := source.take) is None or take.verdict or being_recorded(folder):
        return take
    ends = [entry.details["ending"] for entry in source.journal if entry.kind == "end"]
    take.ending = next((ending for ending in Ending if ending in ends), take.ending)
    take.verdict = judge(scored(source, progress), take)
    with suppress(OSError):  # A take on a read-only disk is judged afresh each time.
        for name in (RESERVE, LOCK):
            (folder / name).unlink(missing_ok=True)
        take.save(folder / METADATA)
    return take


def checked_take(folder: Path) -> Take | None:
    """Like `recover`, but the verdict is that of the events as they are now. They are analysed only if their checksums
    do not vouch for them, or another version scored them. Nothing is stored: a restored copy is good again."""
    if not (take := recover(folder)) or not take.verdict:
        return take
    checksums = Checksums(folder / EVENTS)
    comparable = take.app_version == __version__ and checksums.covered_bytes == take.verdict.file_bytes
    if not (comparable and all(whole for _, whole in checksums.check())):
        source = Source(folder)
        source.take = take
        take.verdict = current_verdict(scored(source))
    else:
        take.verdict = with_file_problems(take.verdict, folder)
    return take


def recover_entries(entries: Iterable[LibraryEntry], progress: Progress | None = None) -> dict[str, Take]:
    """Returns the takes that had been cut off, by name."""
    recovered = {}
    for item in entries:
        if item.take and not item.take.verdict and not being_recorded(item.folder):
            with suppress(OSError, UserError):  # One damaged take must not hold up a shoot. The library shows it.
                recovered[item.folder.name] = recover(item.folder, progress) or item.take
    return recovered
