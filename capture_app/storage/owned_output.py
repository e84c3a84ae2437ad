"""The one way in which output reaches a place that the user named.

The app replaces or removes only files that it recorded, only while they are unchanged, and never a source. Output
appears whole or not at all. A run that is killed at any point leaves nothing that the next cannot account for.
"""

import errno
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from glob import escape
from pathlib import Path

from pydantic import JsonValue

from capture_app.common.files import check_name, check_not_in_use, retry_while_open
from capture_app.common.hashing import file_sha256
from capture_app.common.wording import name_some
from capture_app.schema.output_record import RECORDS, FileState, OutputRecord, record_name
from capture_app.schema.provenance import Provenance
from capture_app.storage.staging import UNFINISHED, clear_abandoned, staging_folder
from drivers.errors import UserError

_NO_ROOM = (errno.ENOSPC, errno.EFBIG, errno.EDQUOT)
_INTERIM = ".replacing"


class NoRoom(UserError):
    """The disk is full."""


@contextmanager
def room_for(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        reason = os.strerror(error.errno)
        raise NoRoom(f"Cannot write {path}: {reason}. Make room there and in the temporary folder.") from None


def see_through(step: Callable[[], None]) -> None:
    """Ctrl-C takes effect once it is done. It must be safe to repeat."""
    try:
        step()
    except KeyboardInterrupt:
        step()
        raise


def holds_something(path: Path) -> bool:
    """The app's records and unfinished work do not count."""
    if path.is_dir():
        return any(not (entry.name.startswith(UNFINISHED) or entry.match(RECORDS)) for entry in path.iterdir())
    return path.exists() and path.stat().st_size > 0


@dataclass
class Draft:
    """Write to `path`: a file that does not exist yet, or an empty folder."""

    path: Path
    details: dict[str, JsonValue] = field(default_factory=dict)  # They go into the record.


class OwnedOutput:
    """One file, or one kind of files in a folder. Other kinds, and the user's files, may share that folder."""

    def __init__(
        self,
        path: Path,
        kind: str | None = None,
        patterns: Sequence[str] = (),
        sources: Iterable[Path] = (),
        waiting: Path | None = None,
    ) -> None:
        """A file has no `kind`. `sources` are the files, and whole folders, that are read to make it.

        Readers take whatever matches the glob `patterns` as part of the output, so a stranger's file there is refused
        before the work begins. Matching one never makes a file the app's. With `waiting`, what is written stays in
        that folder until `prepare` and `swap`, and it never replaces what was made from another recording.
        """
        self.path, self._is_folder, self._waiting = path, kind is not None, waiting
        self._patterns = patterns if self._is_folder else [escape(path.name)]
        self._root = path if self._is_folder else path.parent
        self._record_path = self._root / record_name(f"{kind}-folder" if kind else path.name)
        self._sources = [source.resolve() for source in sources]

    @property
    def waits(self) -> bool:
        return bool(self._waiting and (self._waiting / self._record_path.name).is_file())

    @property
    def newest_root(self) -> Path:
        """The folder from which the paths in the newest record lead."""
        return self._waiting if self._waiting and self.waits else self._root

    def record(self, root: Path | None = None) -> OutputRecord | None:
        """That of the output in its place, unless another `root` is given."""
        path = (root or self._root) / self._record_path.name
        return OutputRecord.load(path) if path.is_file() else None

    def newest_files(self) -> dict[str, str]:
        record = self.record(self.newest_root)
        return record.files if record else {}

    @property
    def is_whole(self) -> bool:
        return bool((record := self.record()) and self.current(record.provenance))

    def changed_files(self) -> list[Path]:
        return self._changed(record.states(self._root)) if (record := self.record()) else []

    def current(self, provenance: Provenance) -> OutputRecord | None:
        """Returns the record if the output is whole, unchanged, and made from just this, in its place or waiting."""
        for root in filter(None, (self._root, self._waiting)):
            record = self.record(root)
            if not record or record.provenance != provenance or record.replacing is not None:
                continue
            if set(record.states(root).values()) <= {"unchanged"}:
                if root == self._waiting:
                    self.check(replace=True)
                elif self._strangers(record.files):
                    continue
                elif self._waiting:
                    shutil.rmtree(self._waiting, ignore_errors=True)
                return record
        return None

    @contextmanager
    def write(self, provenance: Provenance, replace: bool = False) -> Iterator[Draft]:
        """Without `replace`, the place must be empty. If the block fails, the earlier output stays as it was."""
        self.check(replace)
        old = self.record() if self._waiting and provenance.inputs else None
        if old and not old.provenance.same_recording(provenance):
            raise UserError(f"{self.path} was made from another recording, and will not be replaced. Move it away.")
        inside = self._is_folder and self.path.is_dir() and not self._waiting
        if inside:
            clear_abandoned(self.path.resolve().parent)
        place = self._waiting or self.path
        with room_for(self.path), staging_folder(place if inside else place.parent, place.resolve()) as staging:
            (made := staging / "draft").mkdir()
            yield (draft := Draft(made if self._is_folder else made / self.path.name))
            files = sorted(path for path in made.rglob("*") if path.is_file())
            with ThreadPoolExecutor(2, "hash") as threads:
                names = (path.relative_to(made).as_posix() for path in files)
                digests = dict(zip(names, threads.map(file_sha256, files), strict=True))
            record = OutputRecord(provenance=provenance, files=digests, details=draft.details)
            record.save(made / self._record_path.name)
            if self._waiting:
                shutil.rmtree(place, ignore_errors=True)
                retry_while_open(made.rename, place)
            else:
                self.prepare(made, replace)
                see_through(lambda: self.swap(made))

    def prepare(self, made: Path, replace: bool = True) -> None:
        """Checks that the files in `made` may take the place, and writes all that `swap` needs room for."""
        if record := self.record(made):
            earlier = self.check(replace, record.files)  # The user had the whole run in which to change things.
            record.model_copy(update={"replacing": earlier}).save(made / _INTERIM)

    def swap(self, made: Path) -> None:
        """It goes on from wherever an earlier call was cut off. Meanwhile the record covers both sets of files."""
        if not (final := made / self._record_path.name).exists():
            return
        self.path.parent.mkdir(parents=True, exist_ok=True)
        if self._is_folder and not self.path.exists():
            (made / _INTERIM).unlink(missing_ok=True)
            retry_while_open(made.rename, self.path)
            return
        if (made / _INTERIM).exists():
            retry_while_open((made / _INTERIM).replace, self._record_path)
        if self._is_folder and (record := self.record()):  # A folder must never hold a mixture.
            self._unlink(name for name in record.replacing or () if name not in record.files or (made / name).exists())
        for entry in sorted(made.rglob("*"), key=lambda entry: (entry == final, entry)):
            place = self._root / entry.relative_to(made)
            place.mkdir(exist_ok=True) if entry.is_dir() else retry_while_open(entry.replace, place)

    def remove(self) -> None:
        """Removes the app's unchanged files."""
        if not (record := self.record()):
            return
        with staging_folder(self._root, self.path.resolve()):
            states = record.states(self._root)
            kept = {name for name, state in states.items() if state == "changed"}
            self._unlink(states.keys() - kept)
            if not kept:
                self._record_path.unlink()
        if self._is_folder:
            with suppress(OSError):
                self.path.rmdir()

    def check(self, replace: bool, coming: Iterable[str] = ()) -> dict[str, str]:
        """Raises if anything else is in the way of the files `coming`. Returns the earlier ones with their SHA-256."""
        check_name(self.path)
        if os.path.lexists(self.path) and self.path.is_dir() != self._is_folder:
            raise UserError(f"{self.path} is a {'file' if self._is_folder else 'folder'}. Choose another name.")
        if not self._is_folder and self.path.name.encode(errors="replace").decode() != self.path.name:
            raise UserError(f"The name {self.path.name!a} is not valid UTF-8. Choose another.")
        record = self.record()
        recorded = (record.replacing or {}) | record.files if record else {}
        names = [*coming] if self._is_folder else [self.path.name]
        if self._sources and self._any_in_sources([*self._patterns, *recorded, *names]):
            raise UserError(f"Writing {self.path} would change what it is made from. Choose another place.")
        if not replace and holds_something(self.path):
            raise UserError(f"{self.path} already exists and is not empty. Choose another --out, or add --overwrite.")
        states = record.states(self._root) if record else {}
        if changed := self._changed(states):
            raise UserError(
                f"{name_some(changed)} changed after the app wrote it, and will not be replaced. "
                "Move it away, or choose another place."
            )
        if strangers := self._strangers(recorded, names):
            raise UserError(
                f"The app has no record of writing {name_some(strangers)}, and will not replace it. "
                "Move it away, or choose another place."
            )
        present = [name for name, state in states.items() if state == "unchanged"]
        for name in present:  # Found in mid-swap, it would leave a mixture.
            check_not_in_use(self._root / name)
        if record and record.replacing is not None:  # Each file may be the earlier or the later one.
            return {name: file_sha256(self._root / name) for name in present}
        return {name: recorded[name] for name in present}

    def _any_in_sources(self, names: Iterable[str]) -> bool:
        def marked(path: Path) -> str:  # Paths are slow to compare, and there may be many thousands.
            return os.path.normcase(path).rstrip(os.sep) + os.sep

        sources, real = tuple(map(marked, self._sources)), cache(lambda folder: (self._root / folder).resolve())
        return any(marked(real(folder) / last).startswith(sources) for folder, last in map(os.path.split, names))

    def _strangers(self, recorded: Iterable[str], coming: Sequence[str] = ()) -> set[Path]:
        found = {path for pattern in self._patterns for path in self._root.glob(pattern)}
        found |= {self._root / name for name in coming if os.path.lexists(self._root / name)}
        folders = {self._root / folder for name in coming for folder in Path(name).parents[:-1]}
        found |= {folder for folder in folders if os.path.lexists(folder) and not folder.is_dir()}
        if not (self._is_folder or self.path.is_symlink() or holds_something(self.path)) and self.path.is_file():
            found.discard(self.path)  # As mktemp leaves it.
        return found - {self._root / name for name in recorded}

    def _changed(self, states: dict[str, FileState]) -> list[Path]:
        return [self._root / name for name, state in states.items() if state == "changed"]

    def _unlink(self, names: Iterable[str]) -> None:
        """Also removes the folders that this empties."""
        folders: set[Path] = set()
        for name in names:
            retry_while_open((self._root / name).unlink, True)
            folders.update(Path(name).parents[:-1])
        for folder in sorted(folders, reverse=True):
            with suppress(OSError):
                (self._root / folder).rmdir()
