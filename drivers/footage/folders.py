"""Folders with one table of events for each frame interval: AMED sequences and EvAid."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from drivers.errors import FormatError
from drivers.events.batch import Events, Size
from drivers.footage.base import Footage, make_events, read_grey
from drivers.footage.tables import read_table

_LONGEST_IN_SECONDS = 600  # Times with fractions that span less than this are seconds; all others are microseconds.


def _listed(folder: Path, *suffixes: str) -> list[Path]:
    """In name order, with 2 before 10."""
    files = (path for path in folder.glob("[!.]*") if path.suffix.lower() in suffixes)
    return sorted(files, key=lambda path: re.sub(r"[0-9]+", lambda digits: digits[0].zfill(24), path.name))


class _Sliced(Footage):
    gamma = 2.2

    def __init__(self, tables: list[Path], pictures: list[Path]) -> None:
        self._tables, self._pictures = tables, pictures
        self.size = Size(*read_grey(pictures[0]).shape[::-1])
        spans: list[tuple[float, float] | None] = []
        fractional = False
        for path in tables:
            t = read_table(path)[:, 0]
            spans.append((t.min(), t.max()) if len(t) else None)
            fractional |= bool((t % 1).any())
        known = np.array([span for span in spans if span] or [(0, 0)])
        self._scale = 1e6 if fractional and np.ptp(known) < _LONGEST_IN_SECONDS else 1.0
        usual_us = max(round(float(np.median(np.diff(known))) * self._scale), 1)

        # A slice must begin where the one before it ends. Where times tie or start afresh, it is moved up.
        self._edges, self._shifts = [max(round(known[0, 0] * self._scale), 0)], []
        for index, span in enumerate(spans):
            edge = self._edges[-1]
            if span:
                first, last = (round(t * self._scale) for t in span)
            else:
                later = next((round(span[0] * self._scale) for span in spans[index:] if span), 0)
                first, last = edge, edge + max(min(usual_us, later - edge - 1 if later > edge else usual_us), 0)
            self._shifts.append(max(edge - first, 0))
            self._edges.append(last + self._shifts[-1] + 1)

    def pictures(self) -> Iterator[np.ndarray]:
        for path in self._pictures:
            picture = read_grey(path)
            if picture.shape != self.size.shape:
                raise FormatError(f"{path} is not {self.size}, as the first picture is.")
            yield picture

    def events(self) -> Iterator[Events]:
        for path, shift in zip(self._tables, self._shifts, strict=True):
            table = read_table(path)
            t, x, y, p = table[np.argsort(table[:, 0], kind="stable")].T
            if len(t) and (min(x.min(), y.min()) < 0 or x.max() >= self.size.width or y.max() >= self.size.height):
                raise FormatError(f"{path} has events outside the {self.size} picture. Its columns must be t, x, y, p.")
            yield make_events(np.round(t * self._scale) + shift, x, y, p)


class AmedSequence(_Sliced):
    encoding, window = "AMED", 1

    def __init__(self, folder: Path) -> None:
        pictures = [folder / "frames" / f"frame_{index}.png" for index in (0, 1)]
        tables = _listed(folder / "events", ".npz") or _listed(folder / "events", ".txt", ".csv")
        missing = [str(path) for path in pictures if not path.is_file()] + [f"{folder / 'events'}/*.npz"] * (not tables)
        if missing:
            raise FormatError(f"The AMED sequence lacks {' and '.join(missing)}.")
        super().__init__(tables, pictures)
        self.frame_times = [self._edges[0], self._edges[-1]]

    @property
    def instants(self) -> list[int]:
        return self._edges[1:]


class EvAid(_Sliced):
    encoding, window = "EvAid", 50

    def __init__(self, folder: Path) -> None:
        pictures = _listed(folder / "gt", ".png", ".jpg", ".jpeg", ".bmp")
        tables = _listed(folder / "event", ".txt", ".npz")
        if not tables or len(pictures) - len(tables) not in (0, 1) or len(pictures) < 2:
            raise FormatError(
                f"{folder} has {len(pictures)} frames and {len(tables)} event files: one for each interval."
            )
        super().__init__(tables[: len(pictures) - 1], pictures)
        self.frame_times = self._edges
