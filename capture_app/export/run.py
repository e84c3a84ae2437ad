"""Does a job for one recording or for a folder of takes, as the commands and the API offer it."""

from dataclasses import dataclass, field
from pathlib import Path

from capture_app.common.progress import Announce, Progress
from capture_app.export.batch import run_batch
from capture_app.export.jobs import Job
from capture_app.schema.batch import MANIFEST
from capture_app.storage.library import holds_takes
from drivers.errors import UserError


@dataclass(kw_only=True)
class Report:
    warnings: list[str] = field(default_factory=list)
    failed: dict[str, str] = field(default_factory=dict)  # Why, by the take's folder's name.

    def raise_failures(self) -> None:
        for name, reason in self.failed.items():
            raise UserError(f"{len(self.failed)} take(s) failed, first {name}: {reason}")


def run_job(
    job: Job,
    source: Path,
    out: Path,
    progress: Progress,
    announce: Announce,
    rejected: bool,
    overwrite: bool,
    workers: int | None,
    scheduler: str | None,
) -> tuple[str, Report]:
    """Also returns what it wrote, in words."""
    if holds_takes(source):
        manifest = run_batch(job.portable(), source, out, progress, announce, rejected, overwrite, workers, scheduler)
        done = sum(take.status == "done" for take in manifest.takes)
        failed = {take.name: take.error for take in manifest.takes if take.status == "failed"}
        written = f"{done} of {len(manifest.takes)} takes, and {out / MANIFEST}"
        return written, Report(warnings=manifest.warnings, failed=failed)
    if scheduler:
        raise UserError("--scheduler shares out a folder of takes. For one recording, leave it out.")
    outcome = job.run(source, out := job.place(source, out), overwrite, progress, announce)
    for note in outcome.notes:
        announce(f"Note: {note}")
    return f"{outcome.summary} to {out}", Report(warnings=outcome.warnings)
