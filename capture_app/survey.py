"""One pass over a recording: its totals, its cycles, and places to resume reading from."""

from bisect import bisect_right
from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from capture_app.phases.segmenter import Cycle, Segmenter
from capture_app.sources import Progress, Source
from capture_app.takes.labels import Labels
from drivers.events.batch import Batch
from drivers.events.files import Bookmark

_BOOKMARK_EVERY_US = 50_000
_EARLIEST_US, _LATEST_US = -100_000, 250_000  # How far an opening may lie from its command, beyond δt.
_EDGE_EVENTS = 2000  # The counters come every 200 µs, and a file begins and ends in between.


def _beyond_edges(difference: int) -> int:
    return difference if difference > _EDGE_EVENTS else 0


class Survey:
    def __init__(self, source: Source) -> None:
        self._source = source
        self.events = self.on_events = self.triggers = self.out_of_range = self.time_jumps = 0
        self.counted_in = self.counted_out = 0
        self.first_t_us: int | None = None
        self.last_t_us: int | None = None
        self.cycles: list[Cycle] = []
        self._bookmarks = [Bookmark()]

    def run(self, progress: Progress | None = None) -> Self:
        segmenter = Segmenter(self._source.size)
        self.cycles = [] if self._source.footage else segmenter.cycles
        for batch in self.batches(progress):
            segmenter.feed(batch)
        segmenter.finish()
        return self

    def batches(self, progress: Progress | None = None) -> Iterator[Batch]:
        """Counts the batches on their way to a caller that finds the `cycles` itself."""
        for batch, place in self._source.read(progress):
            self._count(batch, place)
            yield batch

    def _count(self, batch: Batch, place: Bookmark) -> None:
        events = batch.events
        self.events += len(events)
        self.on_events += int(np.count_nonzero(events.p))
        self.triggers += len(batch.triggers)
        self.out_of_range += batch.out_of_range
        self.time_jumps += batch.time_jumps
        self.counted_in += batch.counted_in
        self.counted_out += batch.counted_out
        if len(events):
            self.last_t_us = int(events.t[-1])
            if self.first_t_us is None:
                self.first_t_us = int(events.t[0])
        if place.t_us >= self._bookmarks[-1].t_us + _BOOKMARK_EVERY_US:
            self._bookmarks.append(place)

    def bookmark_before(self, t_us: int) -> Bookmark:
        return self._bookmarks[max(bisect_right(self._bookmarks, t_us, key=lambda place: place.t_us) - 1, 0)]

    @property
    def missed_openings(self) -> list[int]:
        """The times of the journal's commands to open that the events do not bear out."""
        opened = np.array([cycle.open_t_us for cycle in self.cycles])
        commands = ((entry.t_us, entry.details["ramp_s"]) for entry in self._source.journal if entry.kind == "opening")
        return [
            t_us
            for t_us, ramp in commands
            if not np.any((opened > t_us + _EARLIEST_US) & (opened < t_us + ramp * 1e6 + _LATEST_US))
        ]

    @property
    def dropped_by_sensor(self) -> int:
        """Events that its rate controller threw away, by the sensor's own counters."""
        return _beyond_edges(self.counted_in - self.counted_out)

    @property
    def lost_after_sensor(self) -> int:
        """Events that the sensor counted out and the file lacks. A lost block takes its counts with it, but breaks the
        time words: see `time_jumps`."""
        return _beyond_edges(self.counted_out - self.events - self.out_of_range)

    def report(self) -> dict[str, Any]:
        source = self._source
        totals: tuple[str, ...] = (
            "events",
            "on_events",
            "triggers",
            "first_t_us",
            "last_t_us",
            "out_of_range",
            "time_jumps",
        )
        totals += ("dropped_by_sensor", "lost_after_sensor")
        return {
            "encoding": source.file.encoding,
            **source.file.size._asdict(),
            "roi": vars(source.roi) if source.roi else None,
            **{name: getattr(self, name) for name in totals},
            "cycles": [vars(cycle) for cycle in self.cycles],
            "missed_openings_t_us": self.missed_openings,
            "take": source.take.model_dump(mode="json") if source.take else None,
            "labels": Labels.of(source.path).model_dump(mode="json") if source.take else None,
        }
