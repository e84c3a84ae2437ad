"""One job for each take in a folder: in parallel, resumable, and not stopped by a bad take."""

import hashlib
import os
import shutil
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from capture_app import __version__
from capture_app.drafts import UNFINISHED, check_free, holds_something
from capture_app.export.jobs import Job
from capture_app.sources import Progress
from capture_app.stored import Stored
from capture_app.takes.labels import Labels
from capture_app.takes.library import take_folders
from capture_app.takes.recovery import recover
from capture_app.takes.take import EVENTS, Take
from drivers.errors import UserError, explain

MANIFEST, PLAN = "manifest.json", ".batch.json"


class Result(BaseModel):
    name: str
    status: Literal["done", "rejected", "failed"]
    error: str = ""
    take: Take | None = None
    labels: Labels | None = None
    events_sha256: str = ""
    sha256: dict[str, str] = {}  # By path, from the manifest's folder.


class Plan(Stored):
    source: str
    job: dict[str, Any]


class Manifest(Stored):
    app_version: str
    job: dict[str, Any]
    takes: list[Result]


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _do(
    job: Job, folder: Path, out: Path, rejected: bool, redo: bool, threads: int, progress: Progress | None
) -> Result:
    result = Result(name=folder.name, status="done")
    target = out / f"{folder.name}{job.suffix}"
    try:
        result.labels, result.take = Labels.of(folder), recover(folder)
        if result.labels.choice == "reject" and not rejected:
            result.status = "rejected"
            result.error = f"An earlier run's {target.name} is still there." * target.exists()
            return result
        if result.take and not result.take.verdict:
            raise UserError("It is still being recorded.")
        # A take that was deleted gives its number to the next, whose result this is not.
        redo |= target.exists() and target.stat().st_mtime < (folder / EVENTS).stat().st_mtime
        if redo or not holds_something(target):
            job.run(folder, target, redo, progress or (lambda _: None), lambda _: None, threads)
        files = sorted(path for path in [target, *target.rglob("*")] if path.is_file())
        result.sha256 = {path.relative_to(out).as_posix(): _sha256(path) for path in files}
        result.events_sha256 = _sha256(folder / EVENTS)
    except Exception as error:
        result.status, result.error = "failed", explain(error)
    return result


@contextmanager
def _cluster(address: str) -> Iterator[Executor]:
    try:
        from distributed import Client
        from distributed.comm import resolve_address
    except ImportError:
        raise UserError('--scheduler needs Dask. In a checkout, run: pip install ".[cluster]"') from None
    try:
        resolve_address(address)  # A client with a malformed one hangs as it is cleared away.
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UserError(f"No Dask scheduler answers at {address}: {str(error).splitlines()[0]}") from None
    with client:
        yield client.get_executor(pure=False)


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
) -> Manifest:
    """The manifest is written last. With `rejected`, those takes are done too."""
    source, out, folders = source.resolve(), out.resolve(), take_folders(source.resolve())
    if out == source:
        raise UserError("The results would land in the takes themselves. Choose another --out.")
    plan = Plan(source=str(source), job=asdict(job) | {"calibration": job.calibration and str(job.calibration)})
    earlier = Plan.load(out / PLAN) if (out / PLAN).is_file() else None
    if earlier and earlier != plan and not overwrite:
        raise UserError(f"{out} holds a batch with other takes or options. Choose another --out, or add --overwrite.")
    check_free(out, True, overwrite or earlier == plan)
    cores = os.cpu_count() or 1
    workers = min(workers or min(cores, 4), len(folders))
    shares, stopping = dict.fromkeys(folders, 0.0), threading.Event()

    def advance(folder: Path, share: float) -> None:
        if stopping.is_set():
            raise KeyboardInterrupt
        shares[folder] = share
        progress(sum(shares.values()) / len(shares))

    with _cluster(scheduler) if scheduler else ThreadPoolExecutor(workers) as executor:
        (out / MANIFEST).unlink(missing_ok=True)
        for leftover in out.glob(f"{UNFINISHED}*"):
            shutil.rmtree(leftover)
        # While an overwriting run has left any old result in place, none may be taken as done.
        (plan.model_copy(update={"job": {}}) if overwrite else plan).save(out / PLAN)
        threads = 0 if scheduler else max(cores // workers, 1)
        futures = {
            executor.submit(
                _do, job, folder, out, rejected, overwrite, threads, None if scheduler else partial(advance, folder)
            ): folder
            for folder in folders
        }
        results = {}
        try:
            for future in as_completed(futures):
                folder, error = futures[future], future.exception()
                result = Result(name=folder.name, status="failed", error=explain(error)) if error else future.result()
                results[folder] = result
                announce(f"{result.name}: {result.status}. {result.error}".strip())
                advance(folder, 1)
        finally:
            stopping.set()
            for future in futures:
                future.cancel()
    left_over = (out / f"{result.name}{job.suffix}" for result in results.values() if result.status != "done")
    if not any(path.exists() for path in left_over):
        plan.save(out / PLAN)
    manifest = Manifest(app_version=__version__, job=plan.job, takes=[results[folder] for folder in folders])
    manifest.save(out / MANIFEST)
    return manifest
