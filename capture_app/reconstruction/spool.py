"""Arrays set aside for later. The system keeps their file in memory for as long as it has room."""

import os
import threading
from collections.abc import Sequence
from tempfile import TemporaryFile

import numpy as np


class ArraySpool:
    """Several threads may read at once."""

    def __init__(self) -> None:
        self._file = TemporaryFile()  # noqa: SIM115
        self._reading = threading.Lock()
        self._entries: list[tuple[int, list[tuple[tuple[int, ...], np.dtype]]]] = []

    def __len__(self) -> int:
        return len(self._entries)

    def append(self, arrays: Sequence[np.ndarray]) -> None:
        self._entries.append((self._file.seek(0, os.SEEK_END), [(array.shape, array.dtype) for array in arrays]))
        for array in arrays:
            self._file.write(np.ascontiguousarray(array).data)

    def __getitem__(self, index: int) -> list[np.ndarray]:
        offset, layouts = self._entries[index]
        arrays = [np.empty(*layout) for layout in layouts]
        with self._reading:
            self._file.seek(offset)
            for array in arrays:
                self._file.readinto(array.data)
        return arrays

    def close(self) -> None:
        self._file.close()
