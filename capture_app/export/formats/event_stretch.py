"""What the options and the labels leave of a recording's events."""

from collections.abc import Iterable, Iterator

import numpy as np

from capture_app.analysis.cycle_selection import CycleSelection
from capture_app.analysis.damage import damage_of
from capture_app.analysis.recording_index import RecordingIndex
from capture_app.common.wording import counted
from capture_app.export.formats.request import Request
from capture_app.schema.damage import Damage
from capture_app.schema.outcome import Outcome
from capture_app.storage.damage_marks import CUT_OUT, merge_spans
from capture_app.storage.source import Source
from drivers.errors import UserError
from drivers.formats.events import Events, Loss, LossKind
from drivers.formats.order import put_in_order
from drivers.formats.reader import EventReader

_MARGIN_US = 10_000
_CLEARANCE_US = 50_000
_OF_EVENTS = "checksum", "lost_data"


class EventStretch:
    """From `start_us` up to, but without, `end_us`, on the recording's clock."""

    def __init__(self, request: Request) -> None:
        start, end = request.options.start, request.options.end
        if not np.isfinite([start or 0, end or 0]).all():
            raise UserError("--start and --end must be numbers of seconds.")
        self._source, self._progress, self._count = request.source, request.progress, 0
        index = self._index = RecordingIndex.of(request.source, lambda share: request.progress(share / 2))
        edges = np.sort(index.trigger_edges, order="t")
        start_us = int(edges["t"].min(initial=index.first_t_us or 0))
        end_us = int(edges["t"].max(initial=index.last_t_us or 0)) + 1
        self.start_us = start_us if start is None else max(round(start * 1e6), start_us)
        self.end_us = end_us if end is None else min(round(end * 1e6), end_us)
        if self.start_us >= self.end_us:
            raise self._no_events()
        self.triggers = edges[(edges["t"] >= self.start_us) & (edges["t"] < self.end_us)]
        self._selection = CycleSelection(request.labels, index.cycles, index.cycle_verdicts)
        self._excluded = self._selection.excluded_spans(keep_openings=True)

    def events(self, reader: Source | EventReader) -> Iterator[Events]:
        clock_us = -1
        for packet, place in reader.read(start=self._index.bookmark_before(self.start_us - _MARGIN_US)):
            clock_us = put_in_order(packet.events.t, clock_us)
            if len(events := _without(packet.events.split(self.start_us)[1].split(self.end_us)[0], self._excluded)):
                self._count += len(events)
                yield events
            self._progress((1 + self._source.file.progress(place)) / 2)
            if clock_us >= self.end_us:
                return

    @property
    def losses(self) -> list[Loss]:
        """Its marks, as a RAW header can hold them."""
        told = [damage_of(loss, self._index.last_t_us or 0) for loss in self._index.losses]
        others = (
            Loss(LossKind.CUT if one.reason == CUT_OUT else LossKind.INHERITED, one.start_us, one.end_us)
            for one in (*self._index.damage, *self._cuts())
            if one not in told
        )
        return [
            loss._replace(start_us=max(loss.start_us, self.start_us), end_us=min(loss.end_us, self.end_us))
            for loss in (*self._index.losses, *others)
            if self._reaches(loss)
        ]

    def outcome(self) -> Outcome:
        """Once the events have been read."""
        if not self._count and any(first <= self.start_us and self.end_us <= last for first, last in self._excluded):
            raise UserError(
                f"That part of {self._source.path} is rejected. To export it anyway, add --include-rejected."
            )
        if not self._count:
            raise self._no_events()
        damage = list(filter(self._reaches, self._index.damage))
        return Outcome(
            summary=counted(self._count, "event"),
            damaged=merge_spans((one.start_us, one.end_us, one) for one in damage if one.kind in _OF_EVENTS),
            marks=[*damage, *filter(self._reaches, self._cuts())],
            notes=self._selection.notes,
        )

    def _reaches(self, span: Damage | Loss) -> bool:
        return span.start_us < self.end_us and span.end_us > self.start_us

    def _cuts(self) -> Iterator[Damage]:
        """They keep clear of their hold's ends. Those are found a little differently in the export, and a mark that
        touched an opening would spoil the cycle beyond it."""
        selection = self._selection
        for index, ((first_us, last_us), kept) in enumerate(zip(selection.windows, selection.spans, strict=True)):
            margin_us = min(_CLEARANCE_US, (last_us - first_us) // 4)
            cuts = [(first_us, last_us)] if index in selection.rejected else [(first_us, kept[0]), (kept[1], last_us)]
            for cut in (cut for cut in cuts if cut[0] < cut[1]):
                start_us, end_us = (min(max(t_us, first_us + margin_us), last_us - margin_us) for t_us in cut)
                yield Damage(kind="lost_data", start_us=start_us, end_us=max(end_us, start_us + 1), reason=CUT_OUT)

    def _no_events(self) -> UserError:
        first_us, last_us = self._index.first_t_us or 0, self._index.last_t_us or 0
        return UserError(
            f"{self._source.path} has no events between --start and --end. They are seconds on its own clock, on which "
            f"it runs from {first_us / 1e6:.6f} to {last_us / 1e6:.6f}."
        )


def _without(events: Events, spans: Iterable[tuple[int, int]]) -> Events:
    for start_us, end_us in spans:
        if len(events) and events.t[0] < end_us and events.t[-1] >= start_us:
            events = Events.join([events.split(start_us)[0], events.split(end_us)[1]])
    return events
