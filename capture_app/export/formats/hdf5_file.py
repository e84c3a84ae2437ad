"""Writes an HDF5 file without letting the library meet a failure.

After one failed write, HDF5 cannot close its file, and crashes the process when it tries again.
"""

import io
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any

import h5py


class _DeferredErrors(io.FileIO):
    """Keeps the first error for later, and pretends that all went well."""

    error: OSError | None = None

    def write(self, data: Any) -> int:
        rest = memoryview(data).cast("B")
        size = len(rest)
        try:
            while rest and not self.error:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.error = error.with_traceback(None)  # The frame holds a view of HDF5's buffer.
        return size

    def truncate(self, size: int | None = None) -> int:
        try:
            super().truncate(size)
        except OSError as error:
            self.error = self.error or error
        return size or 0


def write_hdf5(path: Path, fill: Callable[[h5py.File], Iterator[None]]) -> None:
    """`fill` yields wherever it may be stopped."""
    stopping = threading.Event()

    def write() -> None:
        with _DeferredErrors(path, "w+") as raw:
            try:
                with h5py.File(raw, "w") as file, closing(fill(file)) as steps:  # type: ignore[type-var]
                    for _ in steps:
                        if raw.error or stopping.is_set():
                            break
            finally:
                if raw.error:
                    raise raw.error

    # On the main thread, Ctrl-C could be raised inside a write.
    with ThreadPoolExecutor(1, "hdf5") as thread:
        try:
            thread.submit(write).result()
        finally:
            stopping.set()
