"""Rendered frames on disk: one SQLite file of PNGs for each take. One process writes it while another reads."""

import hashlib
import shutil
import sqlite3
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

import cv2
import numpy as np

from capture_app import __version__
from capture_app.acquisition.take_files import RESERVE_BYTES
from capture_app.common.paths import cache_folder_for
from capture_app.core.review.outline import TakeOutline
from capture_app.reconstruction.runtime.bundle import find_bundle
from capture_app.storage.source_files import source_files, stamp

Kind = Literal["full", "events", "keyframe"]

_SUFFIX = ".frames"
_KEPT_FREE = 8 * RESERVE_BYTES  # The next take may go to the same disk.
_DISTANCE = "max(t_us - :playhead, 4 * (:playhead - t_us))"  # Playing goes forward.
_TABLES = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS outline (json TEXT);
CREATE TABLE IF NOT EXISTS pictures (t_us INTEGER, kind TEXT, png BLOB, PRIMARY KEY (t_us, kind));
"""


def cache_path(take: Path, model: str) -> Path:
    """Any write to the take's events, or to the model, gives another. Hashing them would take too long here."""
    files = [*source_files(take).values(), *sorted(find_bundle(model)[0].iterdir())]
    stamps = [(file.name, *stamp(file)) for file in files]
    name = hashlib.sha256(repr((__version__, stamps)).encode()).hexdigest()[:32]
    return cache_folder_for("review") / (name + _SUFFIX)


def _parts(path: Path) -> list[Path]:
    return [path.with_name(path.name + ending) for ending in ("", "-wal", "-shm")]


def _bytes_of(path: Path) -> int:
    total = 0
    for part in _parts(path):
        with suppress(OSError):
            total += part.stat().st_size
    return total


def discard(path: Path) -> None:
    for part in _parts(path):
        with suppress(OSError):  # Windows keeps a file that another window is reading.
            part.unlink()


class CacheReader:
    """Never waits and never fails: what cannot be read has not been rendered yet."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._db: sqlite3.Connection | None = None

    def outline(self) -> TakeOutline | None:
        rows = self._rows("SELECT json FROM outline")
        return TakeOutline.model_validate_json(rows[0][0]) if rows else None

    def version(self) -> object:
        """Changes with every write."""
        return self._rows("PRAGMA data_version"), id(self._db)

    def rendered(self) -> set[int]:
        query = "SELECT t_us FROM pictures WHERE kind != 'keyframe' GROUP BY t_us HAVING count(*) = 2"
        return {t_us for (t_us,) in self._rows(query)}

    def picture(self, kind: Kind, t_us: int) -> np.ndarray | None:
        rows = self._rows("SELECT png FROM pictures WHERE t_us = ? AND kind = ?", t_us, kind)
        return cv2.imdecode(np.frombuffer(rows[0][0], np.uint8), cv2.IMREAD_UNCHANGED) if rows else None

    def close(self) -> None:
        if self._db:
            self._db.close()
            self._db = None

    def _rows(self, query: str, *values: object) -> list[Any]:
        try:
            self._db = self._db or sqlite3.connect(f"{self.path.absolute().as_uri()}?mode=rw", timeout=0, uri=True)
            return self._db.execute(query, values).fetchall()
        except sqlite3.OperationalError:  # Not made yet, or busy.
            return []
        except sqlite3.DatabaseError:  # Its writer will begin a new file.
            self.close()
            return []


class CacheWriter(CacheReader):
    """Keeps all takes' files within `max_bytes`. The takes that were opened longest ago go first, except those in
    `spare`; then this take's own frames, from the farthest from the playhead."""

    _db: sqlite3.Connection

    def __init__(self, path: Path, max_bytes: int, spare: Collection[Path] = ()) -> None:
        super().__init__(path)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        others = sorted(set(path.parent.glob(f"*{_SUFFIX}")) - {path}, key=lambda other: other.stat().st_mtime_ns)
        self._others = {other: _bytes_of(other) for other in others}
        self._expendable = [other for other in others if other not in spare]
        room = sum(self._others.values()) + _bytes_of(path) + shutil.disk_usage(path.parent).free - _KEPT_FREE
        self._max_bytes = min(max_bytes, room)
        self._db = sqlite3.connect(path, isolation_level=None)
        try:
            self._db.executescript(_TABLES)
        except sqlite3.Error:
            self._db.close()
            raise

    def set_outline(self, outline: TakeOutline) -> None:
        self._db.execute("INSERT INTO outline VALUES (?)", [outline.model_dump_json()])

    def put(self, kind: Kind, t_us: int, picture: np.ndarray, playhead_us: int) -> bool:
        """Returns False if the cache is full of frames that are nearer the playhead."""
        png = cv2.imencode(".png", picture)[1].tobytes()
        self._db.execute("INSERT OR REPLACE INTO pictures VALUES (?, ?, ?)", (t_us, kind, png))
        while self._used_bytes() > self._max_bytes:
            if self._expendable:
                discard(other := self._expendable.pop(0))
                del self._others[other]
                continue
            query = f"SELECT t_us FROM pictures ORDER BY kind = 'keyframe', {_DISTANCE} DESC LIMIT 1"
            (farthest,) = self._db.execute(query, {"playhead": playhead_us}).fetchone()
            self._db.execute("DELETE FROM pictures WHERE t_us = ?", [farthest])
            if farthest == t_us:
                return False
        return True

    def _rows(self, query: str, *values: object) -> list[Any]:
        return self._db.execute(query, values).fetchall()

    def _used_bytes(self) -> int:
        pages, free, size = (
            self._rows(f"PRAGMA {name}")[0][0] for name in ("page_count", "freelist_count", "page_size")
        )
        return (pages - free) * size + sum(self._others.values())
