"""A stretch of a recording's events, as E2VID's text or as a RAW file."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from capture_app.analysis.cycle_selection import CycleSelection
from capture_app.analysis.recording_index import RecordingIndex
from capture_app.common.progress import Progress
from capture_app.schema.labels import Labels
from capture_app.schema.outcome import Outcome
from capture_app.storage.damage_marks import merge_spans
from capture_app.storage.source import Source
from drivers.errors import UserError
from drivers.formats.events import Events, Loss, LossKind
from drivers.formats.evt3 import WRAP_US
from drivers.formats.evt3_writer import Evt3Writer
from drivers.formats.header import evt3_header, losses_field
from drivers.formats.order import put_in_order
from drivers.formats.text_writer import encode_text, text_header

_KEPT_FIELDS = "roi", "serial_number", "sensor_name", "sensor_generation", "generation", "date"
_MARGIN_US = 10_000
_STEP_US = 4_000_000  # The time words of a silence take room too.


def write_events(
    source: Source, path: Path, raw: bool, labels: Labels, start: float | None, end: float | None, progress: Progress
) -> Outcome:
    """Writes those from `start` up to, but without, `end`, in seconds on the recording's clock."""
    index = RecordingIndex(source).run(lambda share: progress(share / 2))
    edges = np.sort(index.trigger_edges, order="t")
    first_us, last_us = index.first_t_us or 0, index.last_t_us or 0
    start_us, end_us = int(edges["t"].min(initial=first_us)), int(edges["t"].max(initial=last_us)) + 1
    if not np.isfinite([start or 0, end or 0]).all():
        raise UserError("--start and --end must be numbers of seconds.")
    start_us = start_us if start is None else max(round(start * 1e6), start_us)
    end_us = end_us if end is None else min(round(end * 1e6), end_us)
    selection = CycleSelection(labels, index.cycles, index.cycle_verdicts)
    excluded, count = selection.excluded_spans(keep_openings=True), 0

    def stretch() -> Iterator[Events]:
        nonlocal count
        clock_us = -1
        # A RAW file keeps the sensor's own coordinates, with the region in its header.
        for packet, place in (source.file if raw else source).read(start=index.bookmark_before(start_us - _MARGIN_US)):
            clock_us = put_in_order(packet.events.t, clock_us)
            if len(events := _without(packet.events.split(start_us)[1].split(end_us)[0], excluded)):
                count += len(events)
                yield events
            progress((1 + source.file.progress(place)) / 2)
            if clock_us >= end_us:
                return

    # A RAW file stores no count of the clock's wraps.
    origin_us = start_us // WRAP_US * WRAP_US if raw else 0
    with path.open("wb") as file:
        if not raw:
            file.write(text_header(source.size))
            file.writelines(map(encode_text, stretch()))
        elif start_us < end_us:
            file.write(_raw_header(index, excluded, start_us, end_us, origin_us))
            own = edges[(edges["t"] >= start_us) & (edges["t"] < end_us)]
            file.writelines(_encode_raw(Evt3Writer(source.file.size, start_us), stretch(), own, start_us, end_us))
    if not count and any(first <= start_us and end_us <= last for first, last in excluded):
        raise UserError(f"That part of {source.path} is rejected. To export it anyway, add --include-rejected.")
    if not count:
        raise UserError(
            f"{source.path} has no events between --start and --end. They are seconds on its own clock, on which it "
            f"runs from {first_us / 1e6:.6f} to {last_us / 1e6:.6f}."
        )
    damage = [one for one in index.damage if one.start_us < end_us and one.end_us > start_us]
    damaged = merge_spans((one.start_us, one.end_us, one) for one in damage if one.kind in ("checksum", "lost_data"))
    notes = [f"A RAW file's clock starts again every 16.8 s: its times are {origin_us:,} µs less."] * bool(origin_us)
    return Outcome(summary=f"{count:,} events", damaged=damaged, notes=notes + selection.notes)


def _without(events: Events, spans: Iterable[tuple[int, int]]) -> Events:
    for start_us, end_us in spans:
        if len(events) and events.t[0] < end_us and events.t[-1] >= start_us:
            events = Events.join([events.split(start_us)[0], events.split(end_us)[1]])
    return events


def _raw_header(
    index: RecordingIndex, excluded: Iterable[tuple[int, int]], start_us: int, end_us: int, origin_us: int
) -> bytes:
    """Encoding afresh would hide the signs of lost data, so the header lists it, and what the labels took out."""
    file = index.source.file
    fields = {key: file.header[key] for key in _KEPT_FIELDS if key in file.header} | {"origin_t_us": str(origin_us)}
    losses = [
        loss._replace(start_us=max(loss.start_us, start_us) - origin_us, end_us=min(loss.end_us, end_us) - origin_us)
        for loss in (*index.losses, *(Loss(LossKind.GAP, *span) for span in excluded))
        if loss.start_us < end_us and loss.end_us > start_us
    ]
    return evt3_header(file.size, fields | losses_field(losses))


def _encode_raw(
    writer: Evt3Writer, parts: Iterable[Events], edges: np.ndarray, at_us: int, end_us: int
) -> Iterator[bytes]:
    held = Events.allocate()

    def advance(until_us: int) -> Iterator[bytes]:
        nonlocal held, edges, at_us
        while at_us < until_us:
            at_us = min(at_us + _STEP_US, until_us)
            (due, held), count = held.split(at_us), edges["t"].searchsorted(at_us)
            yield writer.encode(due, at_us, edges[:count])
            edges = edges[count:]

    for events in parts:
        held = Events.join([held, events])
        yield from advance(int(events.t[-1]))  # The next part may have more events at that very time.
    yield from advance(end_us)
