"""The HQF data set's layout, which evaluation tools read. The images are the keyframes."""

from collections.abc import Iterator
from functools import partial

import h5py
import numpy as np
from pydantic import BaseModel

from capture_app.export.cycle_reader import GAMMA, CycleReader
from capture_app.export.formats.hdf5_file import write_hdf5
from capture_app.export.formats.request import Request, outcome_of
from capture_app.schema.outcome import Outcome

_COLUMNS = {"ts": np.float64, "xs": np.int16, "ys": np.int16, "ps": np.bool_}


def write(request: Request) -> Outcome:
    write_hdf5(request.path, partial(_fill, reader := request.cycles(), request.source.faults))
    return outcome_of(reader)


def _as_json(rows: list[BaseModel]) -> np.ndarray:
    return np.array([row.model_dump_json() for row in rows], h5py.string_dtype())


def _fill(reader: CycleReader, faults: list[str], file: h5py.File) -> Iterator[None]:
    columns = [
        file.create_dataset(f"events/{name}", (0,), kind, maxshape=(None,), chunks=(1 << 16,))
        for name, kind in _COLUMNS.items()
    ]
    spans = [reader.spans[index] for index in reader.kept]
    counts, on_events = np.zeros(len(spans) + 1, np.int64), 0  # Of the events just before each span.
    for number, events in reader.events(spans):
        if len(events):
            start = int(counts.sum())
            for column, values in zip(columns, (events.t / 1e6, events.x, events.y, events.p > 0), strict=True):
                column.resize(start + len(events), 0)
                column[start:] = values
            counts[number + 1] += len(events)
            on_events += int(np.count_nonzero(events.p))
        yield
    # Successive cycles share a keyframe.
    ends = {reader.end_time(index, end) / 1e6: (span, end) for span, index in enumerate(reader.kept) for end in (0, 1)}
    times, event_indices = list(ends), counts.cumsum()
    for number, (t, (span, end)) in enumerate(ends.items()):
        image = file.create_dataset(f"images/image{number:09d}", data=reader.picture(reader.kept[span], end))
        image.attrs.update(timestamp=t, event_idx=event_indices[span + end], size=image.shape, type="greyscale")
        yield
    file["triggers"] = reader.triggers
    file["motion_spans_us"] = spans
    file["cycles"] = reader.kept
    file["good"] = [reader.verdicts[index].good for index in reader.kept]
    file["trimmed"] = [reader.selection.trimmed(index) for index in reader.kept]
    file["rejected"] = np.array(reader.selection.rejected, np.int64)
    file["markers"] = _as_json([*reader.markers])
    file["faults"] = np.array(faults, h5py.string_dtype())
    file["left_out"] = _as_json([*reader.left_out])
    file["damaged_spans"] = _as_json([*reader.damaged_spans(range(len(reader.verdicts)))])
    file.attrs.update(
        format=2,
        sensor_resolution=reader.source.size.shape,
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
