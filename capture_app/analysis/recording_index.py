"""One pass over a recording: its totals, its cycles, its damage, and places to resume reading from."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import chain, repeat
from typing import Any, NamedTuple, Self

import numpy as np

from capture_app.analysis import cache
from capture_app.analysis.damage import KeyframeSpans, add_loss, affected_spans, damage_of, judge_cycles
from capture_app.analysis.segmentation.commands import commands_of
from capture_app.analysis.segmentation.look_ahead import LookAhead
from capture_app.analysis.segmentation.segmenter import Cycle, PassedOver, Segmenter
from capture_app.common.progress import Progress
from capture_app.schema.damage import CycleVerdict, Damage
from capture_app.schema.labels import Labels
from capture_app.schema.scores import CLOSURE_METHOD, MIN_FIRED, Closure, OpeningScores
from capture_app.storage.source import Source
from drivers.formats.events import TRIGGER, EventPacket, Events, Loss, LossKind
from drivers.formats.files import EventFile
from drivers.formats.order import put_in_order
from drivers.formats.reader import Bookmark

_BOOKMARK_EVERY_US = 50_000
_MARGIN_US = 10_000  # Events are not quite in order, and a decoder needs a time word first.
_EARLIEST_US, _LATEST_US = -100_000, 250_000  # How far an opening may lie from its command, beyond δt.
_GAP_SLACK_US = 50_000  # How far lost data may lie from the time at which the driver reported it.
_MIN_FIRED_BARE, _MAX_FIRED_FALL = 0.6, 0.1


def _keyframe_failure(scores: OpeningScores, min_fired: float, cut_short: bool) -> str | None:
    if scores.fired < min_fired:
        dark = f"{1 - scores.fired:.0%} of the pixels stayed dark in the opening"
        return "the recording ends in the opening" if cut_short else dark
    return "the opening saturated the camera" if scores.saturated and not cut_short else None


class ScoredOpening(NamedTuple):
    cycle: Cycle
    scores: OpeningScores
    closure_db: float | None  # Of the hold before.


class RecordingIndex:
    """It makes no keyframes. Unless it is an `Analysis`, it knows of failed ones only from a take's stored verdict."""

    def __init__(self, source: Source) -> None:
        self.events = self.on_events = self.triggers = self.out_of_range = self.time_jumps = 0
        self.first_t_us: int | None = None
        self.last_t_us: int | None = None
        self.cycles: list[Cycle] = []
        self.passed_over: list[PassedOver] = []
        self.losses: list[Loss] = []
        self._bookmarks = [Bookmark()]
        self._edges = [np.empty(0, TRIGGER)]
        self._reading_notes: list[str] = []
        self._kept = list(vars(self))  # In the cache.
        self.source = source
        self.openings_made: list[OpeningScores] = []
        self.cut_short = False  # Whether the file's end came in the last opening.
        self.pictures: list[Cycle] = []  # A data set's keyframes, which take no time.
        self.closures: list[Closure] = []  # Only if they were measured, which takes a method.
        self.closure_failure = ""

    @classmethod
    def of(cls, source: Source, progress: Progress | None = None) -> "RecordingIndex":
        """From the cache, if it can."""
        if not (index := RecordingIndex(source))._restore(source.digest()):
            index.run(progress)._store(source.digest())
        return index

    def run(self, progress: Progress | None = None) -> Self:
        look_ahead = None if self.source.dataset else LookAhead(self.source)
        self._follow(segmenter := Segmenter(self.source.size, commands=commands_of(self.source), look_ahead=look_ahead))
        for packet in self._counted_packets(progress):
            segmenter.feed(packet)
        segmenter.finish()
        return self

    def take_over(self, analysis: "RecordingIndex") -> None:
        """So that `of` finds what a longer pass has counted."""
        vars(self).update({name: getattr(analysis, name) for name in self._kept})
        self._store(self.source.digest())

    @property
    def seeks_quickly(self) -> bool:
        return isinstance(self.source.file, EventFile)

    def events_in(self, spans: Iterable[tuple[int, int]]) -> Iterator[tuple[int, Events]]:
        """Yields the events of each span in parts, at least one, with the span's number. Spans exclude their ends."""
        packets, rest, clock_us = None, Events.allocate(), 0
        for number, (start_us, end_us) in enumerate(spans):
            place = self.bookmark_before(start_us - _MARGIN_US)
            if packets is None or (self.seeks_quickly and place.t_us > clock_us):
                packets, rest = (packet for packet, _ in self.source.read(start=place)), Events.allocate()
            while True:
                inside, rest = rest.split(start_us)[1].split(end_us)
                yield number, inside
                if len(rest) or not (packet := next(packets, None)):
                    break
                rest = packet.events
                clock_us = max(put_in_order(rest.t, clock_us), packet.until_us)

    def _restore(self, *key: object) -> bool:
        vars(self).update(found := cache.load(*key) or {})
        for note in self._reading_notes:
            self.source.file.note(note)
        return bool(found)

    def _store(self, *key: object) -> None:
        if not self.source.changed():
            cache.store({name: getattr(self, name) for name in self._kept}, *key)

    def _follow(self, segmenter: Segmenter) -> None:
        if not self.source.dataset:
            self.cycles, self.passed_over = segmenter.cycles, segmenter.passed_over

    def _counted_packets(self, progress: Progress | None) -> Iterator[EventPacket]:
        known = list(self.source.file.notes)
        for packet, place in self.source.read(progress):
            self._count(packet, place)
            yield packet
        self._reading_notes = [note for note in self.source.file.notes if note not in known]

    def _count(self, packet: EventPacket, place: Bookmark) -> None:
        events = packet.events
        self.events += len(events)
        self.on_events += int(np.count_nonzero(events.p))
        self.triggers += len(packet.triggers)
        if len(packet.triggers):
            self._edges.append(packet.triggers.copy())
        self.out_of_range += packet.out_of_range
        self.time_jumps += packet.time_jumps
        for loss in packet.losses:
            add_loss(self.losses, loss)
        if len(events):
            self.last_t_us = int(events.t[-1])
            if self.first_t_us is None:
                self.first_t_us = int(events.t[0])
        if place.t_us >= self._bookmarks[-1].t_us + _BOOKMARK_EVERY_US:
            self._bookmarks.append(place)

    @property
    def trigger_edges(self) -> np.ndarray:
        return np.concatenate(self._edges)

    def bookmark_before(self, t_us: int) -> Bookmark:
        return self._bookmarks[max(bisect_right(self._bookmarks, t_us, key=lambda place: place.t_us) - 1, 0)]

    @property
    def missed_openings(self) -> list[int]:
        """The times of the journal's commands to open that the events do not bear out."""
        opened = np.array([cycle.open_t_us for cycle in self.cycles])
        commands = (
            (entry.t_us, entry.details["ramp_s"] + entry.details.get("delay_s", 0))
            for entry in self.source.journal
            if entry.kind == "opening"
        )
        return [
            t_us
            for t_us, ramp in commands
            if not np.any((opened > t_us + _EARLIEST_US) & (opened < t_us + ramp * 1e6 + _LATEST_US))
        ]

    @property
    def dropped_by_sensor(self) -> int:
        """Events that its rate controller threw away, by the sensor's own counters."""
        return sum(loss.events for loss in self.losses if loss.kind is LossKind.DROPPED)

    @property
    def lost_after_sensor(self) -> int:
        """Events that the sensor counted out and the file lacks. A lost block takes its counts with it, but breaks the
        time words: see `time_jumps`."""
        return sum(loss.events for loss in self.losses if loss.kind is LossKind.LOST)

    @property
    def damage(self) -> list[Damage]:
        """In time order. It is complete once the pass is."""
        found = [damage_of(loss, self.last_t_us or 0) for loss in (*self.losses, *self._unseen_gaps())]
        found += (
            Damage(kind="missed_opening", start_us=t_us, end_us=t_us + 1, reason="a commanded opening never came")
            for t_us in self.missed_openings
        )
        return sorted([*found, *self._failed_keyframes(), *self.source.marks.damage], key=lambda one: one.start_us)

    @property
    def keyframe_damage(self) -> list[Damage]:
        """That which went into a keyframe."""
        keyframes = KeyframeSpans(self.cycles)
        return [one for one in self.damage if keyframes.spoiled_by(one)]

    @property
    def cycle_verdicts(self) -> list[CycleVerdict]:
        """One for each whole cycle, from `cycles[index]` to `cycles[index + 1]`."""
        verdicts, take = judge_cycles(self.cycles, self.damage), self.source.take
        for verdict, stored in zip(verdicts, take.verdict.cycles if take and take.verdict else (), strict=False):
            if (stored.start_us, stored.end_us, stored.damage) == (verdict.start_us, verdict.end_us, verdict.damage):
                verdict.closure_db = stored.closure_db
        for verdict, closure in zip(verdicts, self.closures, strict=False):
            verdict.closure_db = closure.db
        return verdicts

    @property
    def notes(self) -> list[str]:
        return [*self.source.file.notes, *map(str, self.passed_over), *filter(None, [self.closure_failure])]

    def affected_spans(self, causal: bool = False) -> list[tuple[int, int, Damage]]:
        """Which frames the damage reaches, in live mode if `causal`."""
        return affected_spans(self.pictures if self.source.dataset else self.cycles, self.damage, causal)

    @property
    def openings(self) -> list[OpeningScores]:
        """An opening that the file's end cut short says nothing of the light, and is not among them."""
        return self._all_openings[: len(self._all_openings) - self.cut_short]

    @property
    def scored_openings(self) -> list[ScoredOpening]:
        closures = chain([None], (closure.db for closure in self.closures), repeat(None))
        return list(map(ScoredOpening, self.cycles, self.openings, closures))

    @property
    def _all_openings(self) -> list[OpeningScores]:
        take = self.source.take
        stored = take.verdict.openings if take and take.verdict else []
        return self.openings_made or (stored if len(stored) == len(self.cycles) else [])

    def _failed_keyframes(self) -> Iterator[Damage]:
        """A take is held to its verdict's standard. A bare file's openings may all be of a scene that is partly black,
        so one fails only if it is very dark, or darker than the others."""
        all_scores, min_fired = self._all_openings, MIN_FIRED
        whole = len(all_scores) - self.cut_short
        if all_scores and not self.source.take:
            best = max(scores.fired for scores in all_scores)
            min_fired = min(max(best - _MAX_FIRED_FALL, _MIN_FIRED_BARE), MIN_FIRED)
        for index, (cycle, scores) in enumerate(zip(self.cycles, all_scores, strict=False)):
            if reason := _keyframe_failure(scores, min_fired, cut_short=index >= whole):
                yield Damage(kind="failed_keyframe", start_us=cycle.open_t_us, end_us=cycle.motion_t_us, reason=reason)

    def _unseen_gaps(self) -> Iterator[Loss]:
        """Those that the camera's driver reported, and that were too short to break the time words."""
        seen = [loss for loss in self.losses if loss.kind is not LossKind.DROPPED]
        for t_us in (entry.t_us for entry in self.source.journal if entry.kind == "gap"):
            if not any(loss.start_us - _GAP_SLACK_US <= t_us <= loss.end_us + _GAP_SLACK_US for loss in seen):
                yield Loss(LossKind.GAP, t_us - _GAP_SLACK_US, t_us + _GAP_SLACK_US)

    def report(self) -> dict[str, Any]:
        source = self.source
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
            "notes": self.notes,
            "cycles": [vars(cycle) for cycle in self.cycles],
            "missed_openings_t_us": self.missed_openings,
            "damage": [one.model_dump() for one in self.damage],
            "cycle_verdicts": [verdict.model_dump() for verdict in self.cycle_verdicts],
            "closure_method": CLOSURE_METHOD,
            "picture_closures": [
                {"start_us": one.start_us, "end_us": one.end_us, "closure_db": one.db}
                for one in self.closures
                if source.dataset
            ],
            "take": source.take.model_dump(mode="json") if source.take else None,
            "labels": Labels.of(source.path).model_dump(mode="json") if source.take else None,
        }
