"""The layout that the AE2VID authors' program reads: a folder for each whole cycle."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile

import numpy as np
from isal import isal_zlib
from numpy.lib.format import write_array_header_1_0

from capture_app.analysis.pipeline import frame_times
from capture_app.common.image_file import write_picture
from capture_app.export.cycle_reader import GAMMA, CycleReader
from capture_app.export.formats.request import Request, outcome_of
from capture_app.schema.outcome import Outcome
from capture_app.storage.damage_marks import SEQUENCE_FACTS
from drivers.formats.events import Events
from drivers.formats.roi import Roi
from drivers.prefetch import prefetch_map

LEFT_OUT = "left_out.json"
SEQUENCE_PATTERNS = (SEQUENCE_FACTS, "frames/frame_[01].png", f"events/{'[0-9]' * 6}.npz")
PATTERNS = (
    *(f"sequence_{'[0-9]' * digits}/{name}" for digits in range(1, 5) for name in SEQUENCE_PATTERNS),
    LEFT_OUT,
)


@contextmanager
def _array_file(path: Path, compress: bool) -> Iterator[IO[bytes]]:
    """As `np.savez_compressed` lays it out, at a level that keeps up with events."""
    with (
        ZipFile(path, "w", ZIP_DEFLATED if compress else ZIP_STORED, compresslevel=1) as archive,
        archive.open("arr_0.npy", "w", force_zip64=True) as file,
    ):
        if compress:  # ZipFile offers no choice of library. This one is several times as quick.
            vars(file)["_compressor"] = isal_zlib.compressobj(1, wbits=-15)
        yield file


def write_array(path: Path, array: np.ndarray) -> None:
    with _array_file(path, compress=True) as file:
        np.save(file, array)


def write_table(path: Path, parts: Sequence[Events], origin_us: int, compress: bool = True) -> int:
    """The authors' reader casts to float32, which holds whole microseconds for only 16.7 s: hence the origin.

    Returns the number of events.
    """
    count = sum(map(len, parts))
    with _array_file(path, compress) as file:
        write_array_header_1_0(file, {"descr": "<i4", "fortran_order": False, "shape": (count, 4)})
        for events in parts:  # Each fits the CPU's cache, where an opening's whole table would take 400 MB.
            file.write(np.stack((events.t - origin_us, events.x, events.y, events.p), axis=1, dtype="<i4").ravel().data)
    return count


def file_edges(span: tuple[int, int], fps: float) -> list[int]:
    """A trim lies on a frame's time, or a microsecond after it, which must not make a table of its own."""
    return [span[0], *frame_times(fps, span[0] + 1, span[1] - 2), span[1]]


def write_sequence(
    reader: CycleReader,
    index: int,
    folder: Path,
    edges: Sequence[int],
    more_facts: Mapping[str, object],
    crop: Roi | None = None,
    compress: bool = False,
) -> int:
    """Returns the number of events."""
    for name in ("events", "frames", "frames_undenoised"):
        (folder / name).mkdir(parents=True)
    for end in (0, 1):
        for name, denoised in (("frames", True), ("frames_undenoised", False)):
            picture = reader.picture(index, end, denoised)
            write_picture(folder / name / f"frame_{end}.png", crop.cut(picture) if crop else picture)
    origin_us = edges[0]

    def write_file(file: tuple[int, list[Events]]) -> int:
        return write_table(folder / f"events/{file[0]:06d}.npz", file[1], origin_us, compress)

    count = sum(prefetch_map(write_file, enumerate(reader.events_between(edges, crop)), threads=2))
    cycles, triggers = reader.cycles[index : index + 2], reader.triggers
    own = triggers[(triggers["t"] >= cycles[0].open_t_us) & (triggers["t"] < cycles[1].open_t_us)]
    facts = {
        "format": 2,
        "origin_t_us": origin_us,
        "file_ends_us": [t_us - origin_us for t_us in edges[1:]],
        "keyframes_us": [reader.end_time(index, end) - origin_us for end in (0, 1)],
        "trimmed": reader.selection.trimmed(index),
        "gamma": GAMMA,
        "triggers": [[t_us - origin_us, rising, channel] for t_us, rising, channel in own.tolist()],
        "good": reader.verdicts[index].good,
        "damage": [damage.model_dump() for damage in reader.verdicts[index].damage],
        **more_facts,
    }
    (folder / SEQUENCE_FACTS).write_bytes(json.dumps(facts).encode() + b"\n")
    return count


def write(request: Request) -> Outcome:
    _write_cycles(reader := request.cycles(), request.path, request.options.fps, request.source.faults)
    return outcome_of(reader)


def _write_cycles(reader: CycleReader, folder: Path, fps: float, faults: list[str]) -> None:
    for index in reader.kept:
        edges, (first, later) = file_edges(reader.spans[index], fps), reader.cycles[index : index + 2]
        markers = [
            [one.t_us - edges[0], one.text] for one in reader.markers if first.open_t_us <= one.t_us < later.open_t_us
        ]
        write_sequence(reader, index, folder / f"sequence_{index}", edges, {"markers": markers, "faults": faults})
    if reader.left_out or reader.selection.rejected:
        bad = [verdict.model_dump() for verdict in reader.left_out]
        left_out = {"format": 1, "cycles": bad, "rejected": reader.selection.rejected}
        (folder / LEFT_OUT).write_text(json.dumps(left_out, indent=2) + "\n", encoding="utf-8")
