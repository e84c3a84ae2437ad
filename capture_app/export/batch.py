"""One job for each take in a folder: in parallel, resumable, and not stopped by a bad take."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from capture_app import __version__
from capture_app.common.progress import Progress
from capture_app.common.wording import name_some
from capture_app.export.earlier_results import Part, Result
from capture_app.export.folder_update import Entry, FolderUpdate, Order
from capture_app.export.formats import FORMATS
from capture_app.export.jobs import Job, part_of
from capture_app.quality.recovery import checked_take, recover
from capture_app.schema.batch import MANIFEST, PLAN, BatchManifest, BatchPlan, TakeResult
from capture_app.schema.outcome import Outcome
from capture_app.schema.provenance import Provenance
from capture_app.storage.library import take_folders
from capture_app.storage.owned_output import OwnedOutput, holds_something
from drivers.errors import UserError

_LISTING = Part(MANIFEST, None)


class _Made(NamedTuple):
    parts: list[Part]
    result: TakeResult


def _part(name: str, product: str) -> Part:
    return part_of(product, name + FORMATS[product].suffix)


def _make(job: Job, order: Order, threads: int, progress: Progress) -> _Made:
    if (take := checked_take(order.folder)) and not take.verdict:
        raise UserError("It is still being recorded.")
    output = partial(order.output, part := _part(order.name, job.product))
    record = job.make(order.folder, output, order.earlier_inputs, progress, threads=threads)
    prefix = "" if job.suffix else f"{part.path}/"
    result = TakeResult(
        **dict(Outcome.model_validate(record.details)),
        name=order.folder.name,
        status="done",
        result=part.path,
        take=take,
        labels=order.labels,
        events_sha256=record.provenance.inputs["events"],
        sha256={prefix + name: digest for name, digest in record.files.items()},
    )
    return _Made([part], result)


def run_batch(
    job: Job,
    source: Path,
    out: Path,
    progress: Progress,
    announce: Callable[[str], None],
    rejected: bool = False,
    overwrite: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
) -> BatchManifest:
    """With `rejected`, those takes are done too."""
    source, out, folders = source.resolve(), out.resolve(), take_folders(source.resolve())
    if out == source:
        raise UserError("The results would land in the takes themselves. Choose another --out.")
    options: dict[str, Any] = asdict(job) | {"calibration": job.calibration and str(job.calibration)}

    def on_done(entry: Entry[_Made]) -> None:
        announce(f"{entry.folder and entry.folder.name}: {entry.state}. {entry.error}".strip())

    with (update := FolderUpdate[_Made](out)).locked():
        listing, plan = update.listing(_LISTING), _read_plan(out)
        places = {*((plan and plan.results) or ()), *((folder.name, job.product) for folder in folders)}
        update.plan(
            {folder: folder.name for folder in folders},
            _earlier_results(out, sorted(places)),
            lambda labels: rejected or labels.choice != "reject",
            renames=True,
        )
        if not overwrite:
            _check_same_batch(update, plan, source, options)
        listing.check(replace=True)
        update.make(partial(_make, job), progress, on_done, workers, scheduler)
        leftovers = _leftovers(update)
        takes = [_take_result(entry, entry.folder) for entry in update.entries if entry.folder]
        manifest = BatchManifest(app_version=__version__, job=options, takes=takes, leftovers=leftovers)
        places = {place for place in places if _part(*place).path in leftovers}
        places |= {(entry.name, job.product) for entry in update.entries if entry.made}
        with listing.write(Provenance(options=options), replace=True) as draft:
            manifest.save(draft.path)
            draft.details = BatchPlan(source=str(source), job=options, results=sorted(places)).model_dump(mode="json")
        update.commit(_LISTING, MANIFEST)
        (out / PLAN).unlink(missing_ok=True)
    return manifest


def _read_plan(out: Path) -> BatchPlan | None:
    if (record := OwnedOutput(out / MANIFEST).record()) and record.details:
        return BatchPlan.model_validate(record.details)
    plan = BatchPlan.load(out / PLAN) if (out / PLAN).is_file() else None
    if plan and plan.results is None and any(out.glob("[!.]*")):
        raise UserError(
            f"{out} holds a batch from release 0.1.0, which kept no record of its own files. "
            "Choose another --out, or move that folder away."
        )
    return plan if plan and plan.results is not None else None


def _earlier_results(out: Path, places: Iterable[tuple[str, str]]) -> list[Result]:
    """Each place is a result's name and product. Their own records say what they were made from."""
    found: dict[tuple[str, str | None], Result] = {}
    for name, product in places:
        part = _part(name, product)
        with suppress(OSError, UserError):  # A take that asks for that place will fail on it.
            if (out / part.path).exists() and (record := OwnedOutput(out / part.path, part.kind).record()):
                key = name, record.provenance.inputs.get("events")
                found[key] = Result(name, [*(found[key].parts if key in found else ()), part], record.provenance.inputs)
    return list(found.values())


def _check_same_batch(update: FolderUpdate[_Made], plan: BatchPlan | None, source: Path, job: dict[str, Any]) -> None:
    """A folder of takes that was moved or copied is known by its takes."""
    out = update.out
    if not plan and holds_something(out):
        raise UserError(f"{out} already exists and is not empty. Choose another --out, or add --overwrite.")
    known = any(entry.folder and entry.earlier for entry in update.entries)
    if plan and not (asdict(Job(job["product"])) | plan.job == job and (known or plan.source == str(source))):
        raise UserError(f"{out} holds a batch with other takes or options. Choose another --out, or add --overwrite.")


def _take_result(entry: Entry[_Made], folder: Path) -> TakeResult:
    if entry.made:
        return entry.made.result
    result = TakeResult(
        name=folder.name, status="failed" if entry.error else "rejected", error=entry.error, labels=entry.labels
    )
    with suppress(OSError, UserError):  # It may have been rejected because it cannot be read.
        result.take = recover(folder)
    return result


def _leftovers(update: FolderUpdate[_Made]) -> dict[str, str]:
    """The earlier results that stay, each with why: without its take, one may be all that is left of a recording."""
    reasons = {"failed": "its take failed this time", "gone": "its take is no longer in the folder"}
    leftovers = {part.path: reasons[one.state] for one in update.entries if one.state in reasons for part in one.parts}
    for part in update.leaving:
        if changed := OwnedOutput(update.out / part.path, part.kind).changed_files():
            names = name_some(file.relative_to(update.out) for file in changed)
            leftovers[part.path] = f"{names} changed after the app wrote it"
    return leftovers
