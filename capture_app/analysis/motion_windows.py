"""A cycle's motion window: from the end of its opening to the start of its closing."""

from collections.abc import Iterable, Iterator, Sequence

from capture_app.analysis.segmentation.segmenter import Cycle
from capture_app.schema.damage import END_OF_TIME_US
from drivers.formats.events import EventPacket, Events
from drivers.formats.order import put_in_order


def motion_windows(cycles: Sequence[Cycle], end_us: int = END_OF_TIME_US) -> list[tuple[int, int]]:
    """One for each cycle. If no closing was seen, it lasts until the next opening, or until `end_us`."""
    ends = [*(cycle.open_t_us for cycle in cycles[1:]), end_us]
    return [(cycle.motion_t_us, cycle.close_t_us or end) for cycle, end in zip(cycles, ends, strict=False)]


def events_in(packets: Iterator[EventPacket], spans: Iterable[tuple[int, int]]) -> Iterator[tuple[int, Events]]:
    """Yields the events of each span in parts, at least one, with the span's number. Spans exclude their ends."""
    rest, clock_us = Events.allocate(), 0
    for number, (start_us, end_us) in enumerate(spans):
        while True:
            inside, rest = rest.split(start_us)[1].split(end_us)
            yield number, inside
            if len(rest) or not (packet := next(packets, None)):
                break
            rest = packet.events
            clock_us = max(put_in_order(rest.t, clock_us), packet.until_us)
