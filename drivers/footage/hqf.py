"""An `.h5` file laid out as the HQF data set's are."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from drivers.errors import FormatError
from drivers.events.batch import Events, Size
from drivers.footage.base import Footage, make_events

_CHUNK = 1 << 18


class Hqf(Footage):
    encoding, gamma, window = "HQF", 1.0, 112

    def __init__(self, path: Path) -> None:
        self._path = path
        with self._open() as file:
            stamps = {name: round(float(image.attrs["timestamp"]) * 1e6) for name, image in file["images"].items()}
            self.gamma = float(file.attrs.get("gamma", 1))
            self._names = sorted(stamps, key=stamps.__getitem__)
            self.frame_times = sorted(stamps.values())
            self.size = Size(*file["images"][self._names[1]].shape[1::-1])

    def pictures(self) -> Iterator[np.ndarray]:
        with self._open() as file:
            for name in self._names:
                yield file["images"][name][()].reshape(self.size.shape).astype(np.uint8)

    def events(self) -> Iterator[Events]:
        with self._open() as file:
            columns = [file["events"][name] for name in ("ts", "xs", "ys", "ps")]
            for start in range(0, len(columns[0]), _CHUNK):
                t, x, y, p = (column[start : start + _CHUNK] for column in columns)
                yield make_events(np.round(t.astype(np.float64) * 1e6), x, y, p)

    @contextmanager
    def _open(self) -> Iterator[Any]:
        try:
            with h5py.File(self._path) as file:
                yield file
        except (OSError, KeyError, IndexError, ValueError):
            raise FormatError(
                f"{self._path} is not laid out as HQF is, with events/ts, xs, ys, ps and grey images. "
                "Metavision's HDF5 is not supported: give the RAW file that it was made from."
            ) from None
