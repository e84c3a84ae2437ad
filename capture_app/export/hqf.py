"""The HQF data set's layout, which evaluation tools read. The images are the keyframes."""

from pathlib import Path

import h5py
import numpy as np

from capture_app.export.windows import GAMMA, Windows

_COLUMNS = {"ts": np.float64, "xs": np.int16, "ys": np.int16, "ps": np.bool_}


def write_hqf(windows: Windows, path: Path) -> None:
    with h5py.File(path, "w") as file:
        columns = [
            file.create_dataset(f"events/{name}", (0,), kind, maxshape=(None,), chunks=(1 << 16,))
            for name, kind in _COLUMNS.items()
        ]
        counts, on_events = np.zeros(len(windows.spans) + 1, np.int64), 0
        for number, events in windows.events(windows.spans):
            if not len(events):
                continue
            start = int(counts.sum())
            for column, values in zip(columns, (events.t / 1e6, events.x, events.y, events.p > 0), strict=True):
                column.resize(start + len(events), 0)
                column[start:] = values
            counts[number + 1] += len(events)
            on_events += int(np.count_nonzero(events.p))
        times = [cycle.motion_t_us / 1e6 for cycle in windows.cycles]
        for index, (t, event_index) in enumerate(zip(times, counts.cumsum(), strict=True)):
            image = file.create_dataset(f"images/image{index:09d}", data=windows.picture(index))
            image.attrs.update(timestamp=t, event_idx=event_index, size=image.shape, type="greyscale")
        file["triggers"] = windows.triggers
        file["motion_spans_us"] = windows.spans
        file.attrs.update(
            format=1,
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
