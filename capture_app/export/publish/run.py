"""Brings a published set up to date with a folder of takes."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from pydantic import ValidationError

from capture_app import __version__
from capture_app.analysis.pipeline import check_fps
from capture_app.common.progress import Progress
from capture_app.export.parallel import TakePool, take_pool
from capture_app.export.publish.names import match_takes, new_name, portable_name
from capture_app.export.publish.rig_facts import identity_of
from capture_app.export.publish.set_folder import SetFolder, read_published
from capture_app.export.publish.splits import assign_splits, scene_key
from capture_app.export.publish.take_parts import TakeOrder, TakeOutcome, markers_in, publish_take
from capture_app.schema.dataset import SPLITS, PublishedSet, PublishedTake, PublishSettings
from capture_app.schema.labels import Labels, Marker
from capture_app.schema.provenance import Provenance
from capture_app.storage.library import is_take, read_entry, take_folders
from capture_app.storage.owned_output import name_some
from drivers.errors import UserError, explain


@dataclass
class PublishReport:
    """The set is whole even if some takes `failed`: it then lacks them, or holds them as they were before."""

    out: Path
    sequences: int = 0
    takes: int = 0
    written: int = 0  # The sequences that this run had to write.
    failed: dict[str, str] = field(default_factory=dict)  # Why, by the take's folder's name.
    warnings: list[str] = field(default_factory=list)
    lacking: list[str] = field(default_factory=list)  # Of the card.

    def __str__(self) -> str:
        return f"Published to {self.out}. Takes: {self.takes}. Sequences: {self.sequences}, {self.written} of them new."

    def raise_failures(self) -> None:
        for name, reason in self.failed.items():
            raise UserError(f"{len(self.failed)} take(s) failed, first {name}: {reason}")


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


def _as_labelled(take: PublishedTake, labels: Labels, undecided: bool) -> PublishedTake:
    """What stays of a take that cannot be made again: its labels still count."""

    def stays(start_us: int, end_us: int, cut_start: int | None, cut_end: int | None) -> bool:
        return (cut_start is None or cut_start <= start_us) and (cut_end is None or cut_end >= end_us)

    sequences = [
        one.model_copy(update={"markers": markers_in(one, labels)})
        for one in take.sequences
        if labels.keeps(one.verdict, undecided)
        for label in [labels.cycle(one.verdict)]
        if stays(one.origin_t_us, one.origin_t_us + round(one.duration_s * 1e6), label.start_us, label.end_us)
    ]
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
    by_events = defaultdict(list)
    for take in dataset.takes:
        by_events[take.events_sha256].append(take)
    for same in by_events.values():
        if len({dataset.splits[take.scene] for take in same}) > 1:
            yield f"{name_some(take.name for take in same)} hold the same events, in different splits."


class _Publication:
    def __init__(self, out: Path, settings: PublishSettings, earlier: PublishedSet | None, overwrite: bool) -> None:
        self.report = PublishReport(out, lacking=settings.lacking)
        self._out, self._settings, self._overwrite = out, settings, overwrite
        self._earlier = earlier.takes if earlier else []
        self._takes: list[PublishedTake] = []
        self._stale: list[PublishedTake] = []  # As an earlier run left them.
        self._matched: dict[Path, PublishedTake] = {}
        self.orders: dict[Path, TakeOrder] = {}

    def plan(self, folders: Sequence[Path], prune: bool) -> None:
        entries = list(map(read_entry, folders))
        identities = {entry.folder: identity_of(entry.take) if entry.take else None for entry in entries}
        self._matched = match_takes(identities, self._earlier)
        taken, undecided = {take.name.lower() for take in self._earlier}, []
        for folder in folders:
            before = self._matched.get(folder)
            try:
                labels = Labels.of(folder)
            except (OSError, UserError) as error:
                self.report.failed[folder.name] = explain(error)
                self._stale += [before] if before else []
                continue
            if labels.keeps_any(self._settings.include_undecided):
                name = before.name if before else new_name(folder, taken)
                events = before.events_sha256 if before and not self._overwrite else None
                self.orders[folder] = TakeOrder(
                    folder, self._out, name, portable_name(folder.name), labels, self._settings, events
                )
            elif labels.choice == "undecided":
                undecided.append(folder.name)
        if undecided:
            self.report.warnings.append(f"Neither kept nor rejected, so left out: {name_some(undecided)}.")
        present = {take.name for take in self._matched.values()}
        if not prune and (gone := [take for take in self._earlier if take.name not in present]):
            self._stale += gone
            self.report.warnings.append(
                f"Still in the set, though no longer among the takes: {name_some(take.name for take in gone)}. "
                "--prune removes them."
            )

    def write_takes(self, pool: TakePool, progress: Progress, announce: Callable[[str], None]) -> None:
        def collect(folder: Path, future: Future[TakeOutcome]) -> None:
            if error := future.exception():
                logging.getLogger(__name__).error("%s failed", folder, exc_info=error)
                self.report.failed[folder.name] = explain(error)
                announce(f"{folder.name}: failed. {explain(error)}")
                if before := self._matched.get(folder):
                    self._stale.append(
                        _as_labelled(before, self.orders[folder].labels, self._settings.include_undecided)
                    )
                return
            outcome = future.result()
            self._takes += [outcome.take] if outcome.take else []
            self.report.written += outcome.written
            self.report.warnings += (f"{folder.name}: {warning}" for warning in outcome.warnings)
            announce(f"{folder.name}: {'done' if outcome.written else 'up to date' if outcome.take else 'left out'}.")

        pool.run({folder: partial(publish_take, order) for folder, order in self.orders.items()}, progress, collect)

    def takes(self, folder: SetFolder) -> list[PublishedTake]:
        """Raises if a take that cannot be made again is no longer whole: the set's checksums would be false."""
        stale = [take for take in self._stale if take.sequences]
        if broken := [self._out / part for take in stale for part in take.parts if not folder.is_whole(part)]:
            reasons = "".join(f" {name}: {reason}" for name, reason in list(self.report.failed.items())[:1])
            raise UserError(
                f"{name_some(broken)} has changed, and cannot be made again.{reasons} "
                "Restore it, reject its take, or add --prune if its take is gone."
            )
        takes = sorted([*self._takes, *stale], key=lambda take: take.name)
        return takes if self._settings.include_notes else list(map(_without_notes, takes))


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
    (folder := SetFolder(out)).check(overwrite)
    earlier = read_published(out)
    settings = changed_settings(earlier.settings if earlier else PublishSettings(), changes)
    _check_scenes(changes.get("splits"), folders, earlier)
    publication = _Publication(out, settings, earlier, overwrite)
    publication.plan(folders, prune)
    report = publication.report
    if not (publication.orders or earlier or report.failed):
        raise UserError(f"No take in {source} is kept. Keep some in the library, or add --include-undecided.")
    with take_pool(len(publication.orders), workers, scheduler) as pool:
        out.mkdir(parents=True, exist_ok=True)
        with folder.listing.write(Provenance(), replace=True) as draft:  # It also keeps a second run out.
            publication.write_takes(pool, progress, announce)
            if not ((takes := publication.takes(folder)) or earlier):
                reasons = [*(f"{name}: {reason}" for name, reason in report.failed.items()), *report.warnings]
                raise UserError(
                    f"No kept take in {source} has a good cycle to publish. {' '.join(reasons[:3])}".strip()
                )
            splits = assign_splits(takes, settings, earlier)
            keys = {scene_key(scene) for scene in splits}  # The name of a scene that is left out stays private.
            if absent := [scene for scene in settings.splits if scene_key(scene) not in keys]:
                report.warnings.append(f"Not in the set, so its split is not remembered: {name_some(absent)}.")
            settings.splits = {scene: split for scene, split in settings.splits.items() if scene_key(scene) in keys}
            dataset = PublishedSet(app_version=__version__, settings=settings, splits=splits, takes=takes)
            folder.write_listing(dataset, draft.path)
            report.warnings += [*folder.prune(dataset), *_doubts(dataset)]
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
