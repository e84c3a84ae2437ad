"""Times for frames other than a steady rate: a recording's trigger edges, or a user's list."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from capture_app.analysis.recording_index import RecordingIndex
from drivers.datasets.time_lists import read_time_list
from drivers.datasets.time_units import UNIT_NAMES, UNITS_US, to_us
from drivers.errors import UserError

TRIGGERS = "triggers"
EDGES = {"rising": (1,), "falling": (0,), "both": (0, 1)}

_MIN_INTERVAL_US = 100  # As for --fps.


def request_frames(
    indexed: Callable[[], RecordingIndex], at: str, edge: str = "rising", channel: int | None = None
) -> list[int]:
    """Has the source give its frames at its triggers, or at the times in the file `at`. Returns those times."""
    if edge not in EDGES:
        raise UserError(f"The edge must be rising, falling or both, not {edge!r}.")
    if at != TRIGGERS and (channel is not None or edge != "rising"):
        raise UserError("--edge and --channel are for --at triggers.")
    listed = None if at == TRIGGERS else read_time_list(Path(at))  # A wrong name shows before the long read.
    index = indexed()
    times = _listed_times(index, at, listed.times, listed.unit) if listed else _edge_times(index, edge, channel)
    index.source.set_frame_times(times)
    return times


def unmet_requests(requested: list[int], made: int, first_us: int | None) -> list[str]:
    """Whoever pairs the frames with another camera's by their numbers must know of any that are missing."""
    if made >= len(requested):
        return []
    first = "" if first_us is None else f" Frame 0 is for time number {requested.index(first_us)}, counted from 0."
    return [
        f"{len(requested) - made:,} of the {len(requested):,} times have no frame: they lie before the first keyframe "
        f"or beyond the end.{first}"
    ]


def _edge_times(index: RecordingIndex, edge: str, channel: int | None) -> list[int]:
    edges, path = index.trigger_edges, index.source.path
    if not (channels := np.unique(edges["channel"]).tolist()):
        raise UserError(f"{path} has no triggers. Give --at a file of times, or leave it out.")
    if channel is None and len(channels) > 1:
        index.source.file.note(
            f"Its triggers are on channels {channels}. Channel {channels[0]} is used: see --channel."
        )
    own = edges[edges["channel"] == (channels[0] if channel is None else channel)]
    if not len(own):
        raise UserError(
            f"{path} has no triggers on channel {channel}. Give --channel {' or '.join(map(str, channels))}."
        )
    if not len(times := np.unique(own["t"][np.isin(own["rising"], EDGES[edge])])):
        raise UserError(f"The triggers of {path} have no {edge} edge. Give another --edge.")
    return times.tolist()


def _listed_times(index: RecordingIndex, name: str, times: np.ndarray, unit: str | None) -> list[int]:
    """They are on the recording's clock, so its span tells their unit."""
    if len(wrong := np.flatnonzero(np.diff(times) <= 0)):
        raise UserError(f"The times in {name} must rise, but {times[wrong[0] + 1]} follows {times[wrong[0]]}.")
    source = index.source
    ends = source.dataset.frame_times if source.dataset else [index.first_t_us or 0, index.last_t_us or 0]

    def inside(unit: str) -> int:
        t_us = times * UNITS_US[unit]
        spaced = len(times) < 2 or np.median(np.diff(t_us)) >= _MIN_INTERVAL_US
        return int(np.count_nonzero((t_us >= ends[0]) & (t_us <= ends[-1]) & (t_us > 0))) if spaced else 0

    usual = "s" if (times % 1).any() else "us"
    if not unit:
        unit = usual if inside(usual) else max(UNITS_US, key=inside)
        if unit != "us":
            source.file.note(f"The times in {Path(name).name} are read as {UNIT_NAMES[unit]}.")
    if not inside(unit):
        raise UserError(
            f"The times in {name}, {times[0]} to {times[-1]}, must lie in the recording and be {_MIN_INTERVAL_US} µs "
            f"or more apart. It runs from {ends[0]} to {ends[-1]} µs on its own clock."
        )
    return np.unique(to_us(times, unit)).tolist()
