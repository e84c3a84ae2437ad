"""Results of analysis on disk, within a bound. What is missing or damaged is made again, so it is safe to delete."""

import os
import pickle
import shutil
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from uuid import uuid4

from xxhash import xxh3_128, xxh3_128_digest, xxh3_128_hexdigest

from capture_app.common.hashing import content_digest
from capture_app.common.paths import cache_folder_for

MAX_BYTES = 4 << 30

_KEPT_FREE = 2 << 30  # A take may be being recorded to the same disk.
_SLACK = 0.05  # The share of the bound that is written between two prunings.
_SUFFIX, _DIGEST_BYTES = ".analysis", 16
_unpruned_bytes = float("inf")


@cache
def _version() -> str:
    """Of the code itself and the response network, since a checkout changes between releases."""
    root = Path(__file__).parents[2]
    code = (file for name in ("capture_app", "drivers") for file in sorted((root / name).rglob("*.py")))
    return content_digest([*code, *root.glob("capture_app/bundles/*.onnx")])


def _path(key: object) -> Path:
    return cache_folder_for("analysis") / (xxh3_128_hexdigest(ascii((_version(), key)).encode()) + _SUFFIX)


def load(*key: object) -> Any:
    """None if it is not there. The key's parts are told apart by their `repr`."""
    try:
        data = memoryview((path := _path(key)).read_bytes())
        os.utime(path)
    except OSError:
        return None
    digest, body = data[:_DIGEST_BYTES], data[_DIGEST_BYTES:]
    return pickle.loads(body) if digest == xxh3_128_digest(body) else None


def store(value: object, *key: object) -> None:
    """Does nothing where there is no room."""
    global _unpruned_bytes
    parts: list[memoryview] = []  # So that no large array is copied.
    pickle.dump(value, SimpleNamespace(write=lambda part: parts.append(pickle.PickleBuffer(part).raw())), protocol=5)
    size, digest, path = sum(map(len, parts)), xxh3_128(), _path(key)
    for part in parts:
        digest.update(part)
    draft = path.with_stem(uuid4().hex)  # If it is left behind, it is pruned like any other.
    with suppress(OSError):
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        if (_unpruned_bytes := _unpruned_bytes + size) > _SLACK * MAX_BYTES:
            _prune(path.parent, (1 - _SLACK) * MAX_BYTES - size)
            _unpruned_bytes = 0
        if size < min(shutil.disk_usage(path.parent).free - _KEPT_FREE, MAX_BYTES):
            with draft.open("wb") as file:
                file.writelines([digest.digest(), *parts])
            draft.replace(path)


def _prune(folder: Path, room: float) -> None:
    """What was used longest ago goes first."""
    entries = []
    for path in folder.glob(f"*{_SUFFIX}"):
        with suppress(OSError):  # Another process may be pruning too.
            entries.append(((status := path.stat()).st_mtime_ns, status.st_size, path))
    for _, size, path in sorted(entries, reverse=True):
        if (room := room - size) < 0:
            with suppress(OSError):
                path.unlink()
