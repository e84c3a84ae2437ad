"""One take's folders in a published set. Each is an output of its own, so a change to one leaves the others alone."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from pydantic import JsonValue

from capture_app.analysis.keyframes.event_counts import FirstEventMap
from capture_app.common.progress import Progress
from capture_app.export.cycle_reader import CycleReader
from capture_app.export.earlier_results import Part, check_no_worse
from capture_app.export.folder_update import Order
from capture_app.export.formats.amed import SEQUENCE_PATTERNS, file_edges, write_array, write_sequence, write_table
from capture_app.export.jobs import model_files
from capture_app.export.publish.rig_facts import crop_for, is_simulated, rig_facts, schedule_at
from capture_app.quality.recovery import checked_take
from capture_app.quality.scoring import scored
from capture_app.reconstruction.method import load_method
from capture_app.reconstruction.runtime.bundle import DEFAULT_MODEL
from capture_app.schema.damage import CycleVerdict
from capture_app.schema.dataset import (
    OPENINGS,
    SEQUENCES,
    TAKES,
    PublishedSequence,
    PublishedTake,
    PublishSettings,
    SequenceFacts,
)
from capture_app.schema.labels import Labels, Marker
from capture_app.schema.provenance import Provenance
from capture_app.storage.owned_output import Draft
from capture_app.storage.source import Source
from capture_app.storage.source_files import source_files, watch_for_changes
from drivers.errors import UserError
from drivers.prefetch import prefetch_map

_NOT_SCORES = {"index", "start_us", "end_us", "damage", "good"}


def part_at(path: str) -> Part:
    return Part(path, "part", SEQUENCE_PATTERNS if path.startswith(SEQUENCES) else ())


@dataclass(frozen=True)
class TakeOutcome:
    take: PublishedTake | None
    written: int  # Sequences.
    warnings: list[str]

    @property
    def parts(self) -> list[Part]:
        return list(map(part_at, self.take.parts)) if self.take else []


def markers_in(sequence: SequenceFacts, labels: Labels) -> list[Marker]:
    """One that was set while the iris moved lies just outside the sequence's events."""
    start_us, end_us = sequence.origin_t_us, sequence.origin_t_us + round(sequence.duration_s * 1e6)
    start_us = start_us if sequence.trimmed[0] else sequence.verdict.start_us
    end_us = end_us if sequence.trimmed[1] else sequence.verdict.end_us
    own = (one for one in labels.markers if start_us <= one.t_us <= end_us)
    return [Marker(t_us=one.t_us - sequence.origin_t_us, text=one.text) for one in own]


def _scores(fields: dict[str, object], prefix: str = "") -> Iterator[tuple[str, float | bool | None]]:
    for name, value in fields.items():
        if isinstance(value, dict):
            yield from _scores(value, f"{prefix}{name}_")
        elif value is None or isinstance(value, int | float):
            yield prefix + name, round(value, 6) if isinstance(value, float) else value


class _TakeWriter:
    def __init__(self, order: Order, fps: float, threads: int, progress: Progress) -> None:
        self._fps = fps
        self._order, self._threads, self._progress = order, threads, progress
        inputs = source_files(order.folder) | model_files(DEFAULT_MODEL)
        self._check_unchanged = watch_for_changes(inputs)
        self.provenance = Provenance.of(inputs)
        self.source = Source(order.folder)
        self.crop = crop_for(self.source)
        self.written = 0
        self._last_opening: int | None = None  # The next sequence may share it.

    @cached_property
    def reader(self) -> CycleReader:
        """A take whose parts are all up to date is never decoded."""
        labels, model = self._order.labels, load_method(DEFAULT_MODEL, self._threads)
        return CycleReader(self.source, model, labels, self._progress)

    def sequence(self, cycle: CycleVerdict) -> PublishedSequence | None:
        """None if the events, read afresh, leave nothing of it."""
        order, index, label = self._order, cycle.index, self._order.labels.cycle(cycle)
        part = f"{SEQUENCES}/{order.name}_{index:03d}"
        provenance = self._made_from(cycle=index, fps=self._fps, trim=[label.start_us, label.end_us])
        if record := order.output(part_at(part)).current(provenance):
            facts = SequenceFacts.model_validate(record.details)
        elif index not in self.reader.kept:
            return None
        else:
            with self._writing(part, provenance) as draft:
                facts = self._write_sequence(cycle, draft.path)
                draft.details = facts.model_dump(mode="json")
            self.written += 1
        first, last = (None if trimmed else self._opening(index + end) for end, trimmed in enumerate(facts.trimmed))
        return PublishedSequence(
            **dict(facts), path=part, openings=(first, last), markers=markers_in(facts, order.labels)
        )

    def write_rig(self, facts: dict[str, JsonValue]) -> None:
        part = f"{TAKES}/{self._order.name}"
        if not self._order.output(part_at(part)).current(provenance := self._made_from()):
            with self._writing(part, provenance) as draft:
                (draft.path / "rig.json").write_bytes(json.dumps({"format": 1, **facts}, indent=2).encode() + b"\n")

    def _write_sequence(self, stored: CycleVerdict, folder: Path) -> SequenceFacts:
        reader, index = self.reader, stored.index
        start_us, end_us = reader.spans[index]
        edges = file_edges((start_us, end_us), self._fps)
        if len(edges) == 2:  # The authors' program divides by one less than the number of files.
            edges.insert(1, (start_us + end_us) // 2)
        facts = {"crop": asdict(self.crop), "faults": self.source.faults}
        events = write_sequence(reader, index, folder, edges, facts, self.crop, compress=True)
        scores = dict(_scores(stored.model_dump(exclude=_NOT_SCORES)))
        fresh = _scores(reader.verdicts[index].model_dump(exclude=_NOT_SCORES))
        scores |= {name: value for name, value in fresh if value is not None}
        for end, opening in enumerate(reader.openings[index : index + 2]):
            scores |= _scores(asdict(opening), f"opening_{end}_")
        return SequenceFacts(
            verdict=stored,
            origin_t_us=start_us,
            duration_s=(end_us - start_us) / 1e6,
            files=len(edges) - 1,
            events=events,
            trimmed=reader.selection.trimmed(index),
            schedule=asdict(schedule_at(self.source, reader.cycles[index].motion_t_us)),
            scores=scores,
        )

    def _opening(self, index: int) -> str:
        part = f"{OPENINGS}/{self._order.name}_{index:03d}"
        provenance, seen, self._last_opening = self._made_from(opening=index), self._last_opening == index, index
        if seen or self._order.output(part_at(part)).current(provenance):
            return part
        cycle = self.reader.cycles[index]
        origin_us = cycle.open_t_us
        with self._writing(part, provenance) as draft:
            edges = cycle.blind_since_us, origin_us, cycle.motion_t_us
            before, during = self.reader.events_between(edges, self.crop)
            tables = (draft.path / "closing.npz", before, origin_us), (draft.path / "events.npz", during, origin_us)
            list(prefetch_map(lambda table: write_table(*table), tables, threads=2))
            first_events = FirstEventMap(self.crop.size, origin_us)
            for events in during:
                first_events.add(events)
            write_array(draft.path / "first_event.npz", first_events.first)
            if drift := self.source.drift:
                write_array(draft.path / "drift.npz", self.crop.cut(drift(cycle.motion_t_us)).astype(np.float32))
            facts = {
                "format": 1,
                "origin_t_us": origin_us,
                "closing_us": cycle.blind_since_us - origin_us,
                "end_us": cycle.motion_t_us - origin_us,
                "schedule": asdict(schedule_at(self.source, cycle.motion_t_us)),
            }
            (draft.path / "opening.json").write_bytes(json.dumps(facts).encode() + b"\n")
        return part

    def _made_from(self, **options: JsonValue) -> Provenance:
        return self.provenance.model_copy(update={"options": options})

    @contextmanager
    def _writing(self, part: str, provenance: Provenance) -> Iterator[Draft]:
        with self._order.output(part_at(part)).write(provenance, replace=True) as draft:
            yield draft
            self._check_unchanged(provenance)


def publish_take(
    settings: PublishSettings, overwrite: bool, order: Order, threads: int, progress: Progress
) -> TakeOutcome:
    take, labels = checked_take(order.folder), order.labels
    if not (take and take.verdict):
        raise UserError("It is still being recorded." if take else "It has no take.json.")
    writer = _TakeWriter(order, settings.fps, threads, progress)
    if not overwrite:
        remedy = "add --overwrite to publish it as it is now"
        check_no_worse(order.folder, order.earlier_inputs, writer.provenance.inputs, remedy)
    cycles = take.verdict.cycles
    if not cycles or any(one.good and one.closure_db is None for one in cycles):  # Format 1 stored neither.
        cycles = scored(writer.source).cycle_verdicts
    warnings = [f"Left out: {one}" for one in cycles if not one.good and labels.cycle(one).choice != "reject"]
    sequences = []
    for cycle in (one for one in cycles if labels.keeps(one, settings.include_undecided)):
        if sequence := writer.sequence(cycle):
            sequences.append(sequence)
        else:
            bad = (str(one) for one in writer.reader.left_out if one.index == cycle.index)
            warnings.append(f"Left out: {next(bad, f'Cycle {cycle.index}: its trim leaves nothing.')}")
    if not sequences:
        return TakeOutcome(None, 0, warnings if cycles else ["It holds no whole cycle."])
    writer.write_rig(rig := rig_facts(writer.source, take))
    published = PublishedTake(
        name=order.name,
        events_sha256=writer.provenance.inputs["events"],
        scene=labels.scene,
        tags=labels.tags,
        notes=labels.notes,
        recorded=take.started.date(),
        simulated=is_simulated(take),
        width=writer.crop.width,
        height=writer.crop.height,
        fps=settings.fps,
        rig=rig,
        sequences=sequences,
        faults=writer.source.faults,
    )
    return TakeOutcome(published, writer.written, warnings)
