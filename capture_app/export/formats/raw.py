"""Events as a RAW file. It keeps the sensor's own coordinates, with the region in its header."""

import json
from collections.abc import Iterable, Iterator

import numpy as np

from capture_app.export.formats.event_stretch import EventStretch
from capture_app.export.formats.request import Request
from capture_app.schema.outcome import Outcome
from drivers.formats.events import Events
from drivers.formats.evt3 import WRAP_US
from drivers.formats.evt3_writer import Evt3Writer
from drivers.formats.header import evt3_header, losses_field

_KEPT_FIELDS = "roi", "serial_number", "sensor_name", "sensor_generation", "generation", "date"
_STEP_US = 4_000_000  # The time words of a silence take room too.


def write(request: Request) -> Outcome:
    stretch, source = EventStretch(request), request.source.file
    start_us, end_us = stretch.start_us, stretch.end_us
    origin_us = start_us // WRAP_US * WRAP_US  # A RAW file stores no count of the clock's wraps.
    fields = {key: source.header[key] for key in _KEPT_FIELDS if key in source.header} | {"origin_t_us": str(origin_us)}
    if faults := request.source.faults:
        fields["faults"] = json.dumps(faults)
    # Encoding afresh hides the signs of lost data, so the header lists it.
    losses = [one._replace(start_us=one.start_us - origin_us, end_us=one.end_us - origin_us) for one in stretch.losses]
    with request.path.open("wb") as file:
        file.write(evt3_header(source.size, fields | losses_field(losses)))
        writer = Evt3Writer(source.size, start_us)
        file.writelines(_encode(writer, stretch.events(source), stretch.triggers, start_us, end_us))
    outcome = stretch.outcome()
    if origin_us:
        outcome.notes.insert(0, f"A RAW file's clock starts again every 16.8 s: its times are {origin_us:,} µs less.")
    return outcome


def _encode(writer: Evt3Writer, parts: Iterable[Events], edges: np.ndarray, at_us: int, end_us: int) -> Iterator[bytes]:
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
