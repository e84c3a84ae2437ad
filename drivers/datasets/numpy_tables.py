"""Tables of events in `.npz` and `.npy` files, read a piece at a time."""

import math
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import IO

import numpy as np

from drivers.datasets.columns import ArrayTable, find_columns, not_a_table
from drivers.datasets.containers import CHUNK_EVENTS
from drivers.datasets.time_units import named_unit
from drivers.formats.events import Size
from drivers.limits import check_size

_ERRORS = (
    ValueError,
    TypeError,
    EOFError,
    SyntaxError,
    TokenError,
    RuntimeError,
    OSError,
    zipfile.BadZipFile,
    zlib.error,
)


class _Array:
    """NumPy itself reads a member of an archive only whole."""

    def __init__(self, file: IO[bytes]) -> None:
        npy = np.lib.format
        read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
        self.shape, self.by_columns, self.dtype = read_header(file)
        self.length, self._file = math.prod(self.shape), file
        if self.dtype.hasobject or not 0 < self.dtype.itemsize <= 256:
            raise ValueError("it holds objects instead of numbers")

    def skip(self, count: int) -> "_Array":
        if count:
            self._file.seek(count * self.dtype.itemsize, 1)
        return self

    def take(self, count: int) -> np.ndarray:
        if len(data := self._file.read(count * self.dtype.itemsize)) < count * self.dtype.itemsize:
            raise ValueError("it is cut off")
        return np.frombuffer(data, self.dtype)


class NumpyTable(ArrayTable):
    def __init__(self, path: Path, max_bytes: int | None = None) -> None:
        self.path, self._max_bytes = path, max_bytes
        with self._open() as stack:
            names = self._members(stack)
            self.names = find_columns(names) or []
            if self.names:
                arrays = [self._array(stack, name) for name in self.names]
                self.end, self.unit = arrays[0].length, named_unit(self.names[0])
                if any(array.length != self.end for array in arrays):
                    raise ValueError(f"its arrays differ in length: {', '.join(f'{a.length:,}' for a in arrays)}")
            else:
                self.names = [name for name in names if name in ("arr_0", "events")][:1] or names
                if len(self.names) != 1:
                    raise ValueError(f"it holds {', '.join(names) or 'nothing'}")
                array = self._array(stack, self.names[0])
                self.fields = find_columns(array.dtype.names or ())
                if self.fields:
                    self.end, self.unit = array.length, named_unit(self.fields[0])
                elif array.length and array.shape[1:] != (4,):
                    raise ValueError(f"its shape is {array.shape}")
                else:
                    self.end = array.length // 4
            if {"width", "height"} <= set(names):
                self.sensor = Size(*(int(self._array(stack, side).take(1)[0]) for side in Size._fields))
            for name in {"unit", "time_unit"} & set(names):
                self.unit = named_unit(self._array(stack, name).take(1).astype(str)[0])

    def _pieces(self, names: list[str], offset: int) -> Iterator[tuple[Sequence[np.ndarray], int]]:
        with self._open() as stack:
            arrays = [self._array(stack, name) for name in names]
            if len(arrays) == 1 and arrays[0].by_columns and not self.fields:
                arrays = [self._array(stack, names[0]).skip(column * self.end) for column in range(4)]
            width = 4 if len(arrays) == 1 and not self.fields else 1
            arrays = [array.skip(offset * width) for array in arrays]
            for start in range(offset, self.end, CHUNK_EVENTS):
                count = min(CHUNK_EVENTS, self.end - start)
                yield [array.take(count * width) for array in arrays], start + count

    @contextmanager
    def _open(self) -> Iterator[ExitStack]:
        try:
            with ExitStack() as stack:
                yield stack
        except _ERRORS as error:
            cause = f"it is cut off or damaged ({error})" if isinstance(error, zipfile.BadZipFile) else error
            raise not_a_table(self.path, cause) from None

    def _members(self, stack: ExitStack) -> list[str]:
        if self.path.suffix.lower() == ".npy":
            return [""]
        members = stack.enter_context(zipfile.ZipFile(self.path)).infolist()
        if self._max_bytes:
            check_size(self.path, self._max_bytes, sum(member.file_size for member in members))
        return [member.filename.removesuffix(".npy") for member in members]

    def _array(self, stack: ExitStack, name: str) -> _Array:
        if not name:
            return _Array(stack.enter_context(self.path.open("rb")))
        archive = stack.enter_context(zipfile.ZipFile(self.path))
        if f"{name}.npy" not in archive.namelist():
            raise ValueError(f"{name} is not an array")
        return _Array(stack.enter_context(archive.open(f"{name}.npy")))
