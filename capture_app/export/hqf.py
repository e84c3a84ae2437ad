"""The HQF data set's layout, which evaluation tools read. The images are the keyframes."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import h5py
import numpy as np
from pydantic import BaseModel

from capture_app.export.hdf5_file import write_hdf5
from capture_app.export.windows import GAMMA, CycleReader

_COLUMNS = {"ts": np.float64, "xs": np.int16, "ys": np.int16, "ps": np.bool_}


def write_hqf(windows: CycleReader, path: Path) -> None:
    write_hdf5(path, partial(_fill, windows))


def _as_json(rows: list[BaseModel]) -> np.ndarray:
    return np.array([row.model_dump_json() for row in rows], h5py.string_dtype())


def _fill(windows: CycleReader, file: h5py.File) -> Iterator[None]:
    columns = [
        file.create_dataset(f"events/{name}", (0,), kind, maxshape=(None,), chunks=(1 << 16,))
        for name, kind in _COLUMNS.items()
    ]
    spans = [windows.spans[index] for index in windows.kept]
    counts, on_events = np.zeros(len(windows.cycles), np.int64), 0  # Of the events just before each keyframe.
    for number, events in windows.events(spans):
        if len(events):
            start = int(counts.sum())
            for column, values in zip(columns, (events.t / 1e6, events.x, events.y, events.p > 0), strict=True):
                column.resize(start + len(events), 0)
                column[start:] = values
            counts[windows.kept[number] + 1] += len(events)
            on_events += int(np.count_nonzero(events.p))
        yield
    times = [windows.cycles[index].motion_t_us / 1e6 for index in windows.keyframes]
    event_indices = counts.cumsum()
    for number, (index, t) in enumerate(zip(windows.keyframes, times, strict=True)):
        image = file.create_dataset(f"images/image{number:09d}", data=windows.picture(index))
        image.attrs.update(timestamp=t, event_idx=event_indices[index], size=image.shape, type="greyscale")
        yield
    file["triggers"] = windows.triggers
    file["motion_spans_us"] = spans
    file["cycles"] = windows.kept
    file["good"] = [windows.verdicts[index].good for index in windows.kept]
    file["left_out"] = _as_json([*windows.left_out])
    file["damaged_spans"] = _as_json([*windows.damaged_spans(range(len(windows.verdicts)))])
    file.attrs.update(
        format=2,
        sensor_resolution=windows.source.size.shape,
        num_events=counts.sum(),
        num_pos=on_events,
        num_neg=counts.sum() - on_events,
        num_imgs=len(times),
        num_flow=0,
        t0=times[0],
        tk=times[-1],
        duration=times[-1] - times[0],
        gamma=GAMMA,
        source="unknown",  # The tools' own word for a camera that they have no special case for.
    )
