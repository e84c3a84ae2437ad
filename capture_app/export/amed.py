"""The layout that the AE2VID authors' program reads: a folder for each whole cycle."""

import json
from itertools import groupby, pairwise
from pathlib import Path

import numpy as np

from capture_app.common.image_file import write_picture
from capture_app.export.cycle_reader import GAMMA, CycleReader
from capture_app.processing.pipeline import frame_times
from capture_app.storage.damage_marks import SEQUENCE_FACTS
from drivers.formats.events import Events

LEFT_OUT = "left_out.json"
_IN_SEQUENCE = (SEQUENCE_FACTS, "frames/frame_[01].png", f"events/{'[0-9]' * 6}.npz")
AMED_PATTERNS = (
    *(f"sequence_{'[0-9]' * digits}/{name}" for digits in range(1, 5) for name in _IN_SEQUENCE),
    LEFT_OUT,
)


def write_amed(reader: CycleReader, folder: Path, fps: float) -> None:
    spans = {index: reader.spans[index] for index in reader.kept}
    edges = {index: [start, *frame_times(fps, start, end - 1), end] for index, (start, end) in spans.items()}
    files = [(index, number) for index, times in edges.items() for number in range(len(times) - 1)]
    for index in edges:
        for name in ("events", "frames", "frames_undenoised"):
            (folder / f"sequence_{index}" / name).mkdir(parents=True)
        for end in (0, 1):
            for name, denoised in (("frames", True), ("frames_undenoised", False)):
                picture = reader.picture(index, end, denoised)
                write_picture(folder / f"sequence_{index}" / name / f"frame_{end}.png", picture)
    parts = reader.events(span for times in edges.values() for span in pairwise(times))
    for place, group in groupby(parts, lambda part: part[0]):
        (index, number), events = files[place], Events.join([events for _, events in group])
        # The authors' reader casts to float32, which holds whole microseconds for only 16.7 s.
        columns = events.t - edges[index][0], events.x, events.y, events.p
        np.savez(folder / f"sequence_{index}/events/{number:06d}.npz", np.stack(columns, axis=1, dtype=np.int32))
    for index, times in edges.items():
        cycles, triggers = reader.cycles[index : index + 2], reader.triggers
        own = triggers[(triggers["t"] >= cycles[0].open_t_us) & (triggers["t"] < cycles[1].open_t_us)]
        markers = [one for one in reader.markers if cycles[0].open_t_us <= one.t_us < cycles[1].open_t_us]
        facts = {
            "format": 2,
            "origin_t_us": times[0],
            "file_ends_us": [t_us - times[0] for t_us in times[1:]],
            "keyframes_us": [reader.end_time(index, end) - times[0] for end in (0, 1)],
            "trimmed": reader.selection.trimmed(index),
            "markers": [[marker.t_us - times[0], marker.text] for marker in markers],
            "gamma": GAMMA,
            "triggers": [[t_us - times[0], rising, channel] for t_us, rising, channel in own.tolist()],
            "good": reader.verdicts[index].good,
            "damage": [damage.model_dump() for damage in reader.verdicts[index].damage],
        }
        (folder / f"sequence_{index}" / SEQUENCE_FACTS).write_text(json.dumps(facts) + "\n", encoding="utf-8")
    if reader.left_out or reader.selection.rejected:
        bad = [verdict.model_dump() for verdict in reader.left_out]
        left_out = {"format": 1, "cycles": bad, "rejected": reader.selection.rejected}
        (folder / LEFT_OUT).write_text(json.dumps(left_out, indent=2) + "\n", encoding="utf-8")
