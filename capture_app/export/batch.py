"""One job for each take in a folder: in parallel, resumable, and not stopped by a bad take."""

import logging
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from capture_app import __version__
from capture_app.common.progress import Progress
from capture_app.export.batch_folder import BatchFolder, result_path
from capture_app.export.jobs import Job, owned_output
from capture_app.export.parallel import take_pool
from capture_app.quality.recovery import checked_take, recover
from capture_app.schema.batch import MANIFEST, BatchManifest, TakeResult
from capture_app.schema.labels import Labels
from capture_app.schema.provenance import Provenance
from capture_app.storage.library import take_folders
from capture_app.storage.owned_output import OwnedOutput
from drivers.errors import UserError, explain


def _do(job: Job, folder: Path, out: Path, rejected: bool, redo: bool, threads: int, progress: Progress) -> TakeResult:
    result = TakeResult(name=folder.name, status="done")
    target = result_path(out, folder.name, job.product)
    try:
        result.labels = Labels.of(folder)
        if result.labels.choice == "reject" and not rejected:
            result.status = "rejected"
            with suppress(OSError, UserError):  # It may have been rejected because it cannot be read.
                result.take = recover(folder)
            return result
        result.take = checked_take(folder)
        if result.take and not result.take.verdict:
            raise UserError("It is still being recorded.")
        outcome = job.run(folder, target, True, progress, lambda _: None, threads, reuse=not redo)
        record = owned_output(job.product, target).record()
        assert record is not None
        prefix = "" if job.suffix else f"{target.name}/"
        files = {prefix + name: digest for name, digest in record.files.items()}
        events = record.provenance.inputs["events"]
        return result.model_copy(update={**dict(outcome), "sha256": files, "events_sha256": events})
    except Exception as error:
        logging.getLogger(__name__).exception("%s failed", folder)
        result.status, result.error = "failed", explain(error)
    return result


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
    """The manifest is written last. With `rejected`, those takes are done too."""
    source, out, folders = source.resolve(), out.resolve(), take_folders(source.resolve())
    if out == source:
        raise UserError("The results would land in the takes themselves. Choose another --out.")
    options: dict[str, Any] = asdict(job) | {"calibration": job.calibration and str(job.calibration)}
    batch, listing = BatchFolder(out, source, folders, options), OwnedOutput.file(out / MANIFEST)
    batch.check(overwrite)
    listing.check(replace=True)
    done: dict[Path, TakeResult] = {}

    def collect(folder: Path, future: Future[TakeResult]) -> None:
        error = future.exception()
        result = TakeResult(name=folder.name, status="failed", error=explain(error)) if error else future.result()
        done[folder] = result
        announce(f"{result.name}: {result.status}. {result.error}".strip())

    tasks = {folder: partial(_do, job, folder, out, rejected, overwrite) for folder in folders}
    with take_pool(len(folders), workers, scheduler) as pool:
        listing.remove()
        with listing.write(Provenance(options=options)) as draft:  # It also keeps a second run out of the folder.
            batch.begin()
            pool.run(tasks, progress, collect)
            results = [done[folder] for folder in folders]
            manifest = BatchManifest(
                app_version=__version__, job=options, takes=results, leftovers=batch.prune(results)
            )
            manifest.save(draft.path)
    return manifest
