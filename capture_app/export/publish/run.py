"""Brings a published set up to date with a folder of takes."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from pydantic import ValidationError

from capture_app.analysis.pipeline import check_fps
from capture_app.common.progress import Progress
from capture_app.common.wording import name_some
from capture_app.export.folder_update import Entry, FolderUpdate
from capture_app.export.publish.names import portable_name
from capture_app.export.publish.set_folder import (
    LISTING,
    check_folder,
    read_published,
    result_of,
    strays,
    write_listing,
)
from capture_app.export.publish.splits import scene_key, with_splits
from capture_app.export.publish.take_parts import TakeOutcome, markers_in, part_at, publish_take
from capture_app.export.run import Report
from capture_app.schema.dataset import DATASET, SPLITS, PublishedSequence, PublishedSet, PublishedTake, PublishSettings
from capture_app.schema.labels import Labels, Marker
from capture_app.schema.provenance import Provenance
from capture_app.storage.library import is_take, read_entry, take_folders
from drivers.errors import UserError


@dataclass
class PublishReport(Report):
    """The set is whole even if some takes `failed`: it then lacks them, or holds them as they were before."""

    out: Path
    sequences: int = 0
    takes: int = 0
    written: int = 0  # The sequences that this run had to write.
    lacking: list[str] = field(default_factory=list)  # Of the card.

    def __str__(self) -> str:
        return f"Published to {self.out}. Takes: {self.takes}. Sequences: {self.sequences}, {self.written} of them new."


def changed_settings(settings: PublishSettings, changes: Mapping[str, object]) -> PublishSettings:
    """None leaves a setting as it is. In `splits`, None frees a scene that the operator had placed."""
    fields = settings.model_dump() | {name: value for name, value in changes.items() if value is not None}
    if isinstance(placed := changes.get("splits"), Mapping):
        keys = {scene_key(scene) for scene in placed}
        earlier = {scene: split for scene, split in settings.splits.items() if scene_key(scene) not in keys}
        fields["splits"] = earlier | {scene: split for scene, split in placed.items() if split}
    try:
        settings = PublishSettings.model_validate(fields)
    except ValidationError as error:
        fault = error.errors()[0]
        raise UserError(f"Cannot publish with this {' '.join(map(str, fault['loc']))}: {fault['msg']}.") from None
    check_fps(settings.fps)
    return settings


def _as_chosen(take: PublishedTake, labels: Labels, undecided: bool) -> PublishedTake:
    """What stays of a take that cannot be made again: its choices and trims still count."""

    def stays(sequence: PublishedSequence) -> bool:
        label, start_us = labels.cycle(sequence.verdict), sequence.origin_t_us
        end_us = start_us + round(sequence.duration_s * 1e6)
        untrimmed = (label.start_us or 0) <= start_us and (label.end_us is None or label.end_us >= end_us)
        return untrimmed and labels.keeps(sequence.verdict, undecided)

    return take.model_copy(update={"sequences": list(filter(stays, take.sequences))})


def _as_described(take: PublishedTake, labels: Labels) -> PublishedTake:
    sequences = [one.model_copy(update={"markers": markers_in(one, labels)}) for one in take.sequences]
    return take.model_copy(
        update={"scene": labels.scene, "tags": labels.tags, "notes": labels.notes, "sequences": sequences}
    )


def _without_notes(take: PublishedTake) -> PublishedTake:
    sequences = [
        one.model_copy(update={"markers": [Marker(t_us=marker.t_us) for marker in one.markers]})
        for one in take.sequences
    ]
    return take.model_copy(update={"notes": "", "sequences": sequences})


def _doubts(dataset: PublishedSet) -> Iterator[str]:
    """What would spoil an evaluation."""
    if unnamed := [take.name for take in dataset.takes if not scene_key(take.scene)]:
        yield f"No scene is named for {name_some(unnamed)}. Such takes count as one scene."
    shares = dict(zip(SPLITS, dataset.settings.shares, strict=True))
    if empty := [split for split in SPLITS if shares[split] and split not in dataset.splits.values()]:
        yield f"No scene is in {' or '.join(empty)}."
    spellings = defaultdict(list)
    for scene in dataset.splits:
        spellings[scene_key(scene)].append(scene)
    for scenes in spellings.values():
        if len({dataset.splits[scene] for scene in scenes}) > 1:
            yield f"{name_some(scenes)} seem to be one scene, in different splits. --split puts them in one."
    by_events = defaultdict(list)
    for take in dataset.takes:
        by_events[take.events_sha256].append(take)
    for same in by_events.values():
        if len({dataset.splits[take.scene] for take in same}) > 1:
            yield f"{name_some(take.name for take in same)} hold the same events, in different splits."


def _gather(
    update: FolderUpdate[TakeOutcome], earlier: Sequence[PublishedTake], settings: PublishSettings, prune: bool
) -> list[PublishedTake]:
    """Raises if a take that cannot be made again is no longer whole: the set's checksums would be false."""
    takes, before = list[PublishedTake](), {take.name: take for take in earlier}
    for entry in update.entries:
        if entry.made:
            takes += filter(None, [entry.made.take])
        elif entry.parts:
            take, gone = before[entry.name], entry.state == "gone"
            if entry.labels:
                take = _as_chosen(take, entry.labels, settings.include_undecided or gone)
                take = take if gone else _as_described(take, entry.labels)
            stays = take.sequences and not (gone and prune)
            entry.parts = list(map(part_at, take.parts)) if stays else []
            takes += [take] if stays else []
            if broken := [one.path for part in entry.parts if not (one := update.output(entry, part)).is_whole]:
                raise UserError(
                    f"{name_some(broken)} has changed, and cannot be made again. {entry.error} ".rstrip()
                    + " Restore it, reject its take, or add --prune if its take is gone."
                )
    takes.sort(key=lambda take: take.name)
    return takes if settings.include_notes else list(map(_without_notes, takes))


def _report(update: FolderUpdate[TakeOutcome], settings: PublishSettings) -> PublishReport:
    report, undecided = PublishReport(update.out, lacking=settings.lacking), []
    for entry in update.entries:
        name = entry.folder.name if entry.folder else entry.name
        if entry.made:
            report.written += entry.made.written
            faults = (f"In its source: {fault}" for fault in (entry.made.take.faults if entry.made.take else ()))
            report.warnings += (f"{name}: {warning}" for warning in (*faults, *entry.made.warnings))
        elif entry.state == "failed":
            report.failed[name] = entry.error
        elif entry.state == "left out" and entry.labels and entry.labels.choice == "undecided":
            undecided.append(name)
    if undecided:
        report.warnings.append(f"Neither kept nor rejected, so left out: {name_some(undecided)}.")
    if gone := [entry.name for entry in update.entries if entry.state == "gone" and entry.parts]:
        report.warnings.append(
            f"Still in the set, though no longer among the takes: {name_some(gone)}. --prune removes them."
        )
    return report


def publish(
    source: Path,
    out: Path,
    changes: Mapping[str, object],
    progress: Progress,
    announce: Callable[[str], None],
    prune: bool = False,
    overwrite: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
) -> PublishReport:
    """`changes` are to the `PublishSettings` that the set remembers."""
    source, out = source.resolve(), out.resolve()
    if not (folders := [source] if is_take(source) else take_folders(source)):
        raise UserError(f"{source} {'holds no takes' if source.exists() else 'does not exist'}.")
    if source.is_relative_to(out) or any(out.is_relative_to(folder) for folder in folders):
        raise UserError("The set would hold the takes themselves, or lie in one. Choose another --out.")

    def on_done(entry: Entry[TakeOutcome]) -> None:
        made = entry.made
        state = "failed" if not made else "done" if made.written else "up to date" if made.take else "left out"
        announce(f"{entry.folder and entry.folder.name}: {state}. {entry.error}".strip())

    with (update := FolderUpdate[TakeOutcome](out)).locked():
        check_folder(out, overwrite)
        earlier = read_published(out)
        settings = changed_settings(earlier.settings if earlier else PublishSettings(), changes)
        _check_scenes(changes.get("splits"), folders, earlier)
        update.plan(
            {folder: portable_name(folder.name) for folder in folders},
            [result_of(out, take) for take in earlier.takes] if earlier else [],
            lambda labels: labels.keeps_any(settings.include_undecided),
            renames=False,
        )
        if not earlier and all(entry.state == "left out" for entry in update.entries):
            raise UserError(f"No take in {source} is kept. Keep some in the library, or add --include-undecided.")
        update.make(partial(publish_take, settings, overwrite), progress, on_done, workers, scheduler)
        takes = _gather(update, earlier.takes if earlier else [], settings, prune)
        report = _report(update, settings)
        if not (takes or earlier):
            reasons = [*(f"{name}: {reason}" for name, reason in report.failed.items()), *report.warnings]
            raise UserError(f"No kept take in {source} has a good cycle to publish. {' '.join(reasons[:3])}".strip())
        given = changes.get("splits")
        dataset = with_splits(takes, settings, earlier, given if isinstance(given, Mapping) else {})
        parts = {part.path: update.output(entry, part) for entry in update.entries for part in entry.parts}
        with update.listing(LISTING).write(Provenance(), replace=True) as draft:
            write_listing(dataset, parts, draft.path)
        update.commit(LISTING, DATASET)
        report.warnings += [*strays(out, dataset), *_doubts(dataset)]
    report.sequences, report.takes = len(dataset.sequences), len(takes)
    return report


def _check_scenes(placed: object, folders: Sequence[Path], earlier: PublishedSet | None) -> None:
    """A slip in a scene's name would leave it in the wrong split."""
    if not (isinstance(placed, Mapping) and placed):
        return
    scenes = {*(read_entry(folder).labels.scene for folder in folders), *(earlier.splits if earlier else ())}
    keys = set(map(scene_key, scenes))
    if unknown := [scene for scene in placed if scene_key(scene) not in keys]:
        raise UserError(f"No take is of the scene '{unknown[0]}'. The scenes are: {', '.join(sorted(scenes)[:20])}.")
