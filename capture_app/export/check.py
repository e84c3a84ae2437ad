"""Checks output against what the app recorded when it wrote it."""

from pathlib import Path

from capture_app.common.progress import Progress
from capture_app.export.folder_update import EXCHANGE, WAITING
from capture_app.export.publish.checksums import is_published_set, read_set
from capture_app.quality.integrity import IntegrityReport
from capture_app.schema.batch import MANIFEST, PLAN, BatchManifest
from capture_app.schema.outcome import Outcome
from capture_app.schema.output_record import RECORDS, OutputRecord, file_state, record_name
from drivers.errors import UserError, reporting


def _is_batch(folder: Path) -> bool:
    """A copy may lack the hidden files, and a bundle has a manifest too."""
    if (folder / PLAN).is_file() or (folder / record_name(MANIFEST)).is_file():
        return True
    if not (folder / MANIFEST).is_file():
        return False
    with (folder / MANIFEST).open("rb") as file:
        return b'"job"' in file.read(256)


def _records(path: Path) -> list[Path]:
    found = sorted(path.glob(RECORDS)) if path.is_dir() else [path.parent / record_name(path.name)]
    return [record for record in found if record.is_file()]


def is_output(path: Path) -> bool:
    """A take may be one too, if something was written into it."""
    return _is_batch(path) or is_published_set(path) or bool(_records(path)) or (path / WAITING).is_dir()


def check_output(path: Path, progress: Progress = lambda _: None) -> IntegrityReport:
    report, expected = IntegrityReport(path=path, kind="output"), dict[Path, str]()
    waits = (path / WAITING).is_dir()
    with reporting(report.problems.append):
        if (path / EXCHANGE).exists() or (waits and not (_is_batch(path) or is_published_set(path))):
            report.problems.append(f"{path}: the run that was writing it was cut off. Run it again.")
            return report
        if _is_batch(path):
            expected = _read_manifest(path, report)
        elif is_published_set(path):
            expected = read_set(path, report.problems)
    if waits:
        report.notes.append(f"An update was interrupted. What it made waits in {path / WAITING} for the next run.")
    for record_path in _records(path):
        with reporting(report.problems.append):
            expected |= _read_record(record_path, expected, report)
    for done, (file, digest) in enumerate(expected.items(), 1):
        with reporting(report.problems.append):
            if (state := file_state(file, digest)) != "unchanged":
                report.problems.append(f"{file} {'is missing' if state == 'missing' else 'has changed'}.")
        progress(done / len(expected))
    report.notes.append(f"Files of output checked: {len(expected):,}.")
    return report


def _read_record(path: Path, listed: dict[Path, str], report: IntegrityReport) -> dict[Path, str]:
    record = OutputRecord.load(path)
    files = {path.parent / name: digest for name, digest in record.files.items()}
    if not files.items() <= listed.items():  # Or the manifest has told of it.
        name = next(iter(files)) if len(files) == 1 else report.path
        if record.replacing is not None:
            raise UserError(f"{name}: the run that was replacing it was cut off. Repeat it with --overwrite.")
        _add_outcome(str(name), Outcome.model_validate(record.details), report)
    return files


def _add_outcome(name: str, outcome: Outcome, report: IntegrityReport) -> None:
    report.problems += (f"{name}: {warning}" for warning in outcome.damage_warnings)
    report.notes += (f"{name}: {omission}" for omission in outcome.omissions)


def _read_manifest(folder: Path, report: IntegrityReport) -> dict[Path, str]:
    """Returns the files that it lists."""
    if not (folder / MANIFEST).exists():
        raise UserError(f"{folder / MANIFEST} is missing: the batch did not finish. Run it again.")
    manifest = BatchManifest.load(folder / MANIFEST)
    if "include_bad_cycles" not in manifest.job:
        report.notes.append(
            f"{folder} is from release 0.1.0, which exported bad cycles too. Only its files are checked."
        )
    for result in manifest.takes:
        if result.error:
            report.problems.append(f"{result.name}: {result.status}. {result.error}")
        _add_outcome(result.name, result, report)
    for name, reason in manifest.leftovers.items():
        if (folder / name).exists():
            report.notes.append(f"{folder / name} is from an earlier run, and no part of the batch: {reason}.")
            report.problems += check_output(folder / name).problems
    return {folder / name: digest for result in manifest.takes for name, digest in result.sha256.items()}
