"""Checks output against what the app recorded when it wrote it."""

from dataclasses import dataclass, field
from pathlib import Path

from capture_app.common.progress import Progress
from capture_app.export.folder_update import EXCHANGE, WAITING
from capture_app.export.publish.checksums import is_published_set, read_set
from capture_app.schema.batch import MANIFEST, PLAN, BatchManifest
from capture_app.schema.outcome import Outcome
from capture_app.schema.output_record import RECORDS, OutputRecord, file_state, record_name
from drivers.errors import UserError, explain


@dataclass
class OutputCheck:
    """All is whole if there are no `problems`."""

    files: int = 0
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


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


def check_output(path: Path, progress: Progress | None = None) -> OutputCheck:
    check, expected = OutputCheck(), dict[Path, str]()
    if (path / EXCHANGE).exists() or ((path / WAITING).is_dir() and not (_is_batch(path) or is_published_set(path))):
        return OutputCheck(problems=[f"{path}: the run that was writing it was cut off. Run it again."])
    if _is_batch(path):
        expected |= _read_manifest(path, check)
    elif is_published_set(path):
        expected, check.problems = read_set(path)
    if (path / WAITING).is_dir():
        check.notes.append(f"An update was interrupted. What it made waits in {path / WAITING} for the next run.")
    for record_path in _records(path):
        try:
            record = OutputRecord.load(record_path)
        except (OSError, UserError) as error:
            check.problems.append(explain(error))
            continue
        files = {record_path.parent / name: digest for name, digest in record.files.items()}
        if all(expected.get(file) == digest for file, digest in files.items()):
            continue  # The manifest has told of it.
        name = next(iter(files)) if len(files) == 1 else path
        if record.replacing is not None:
            check.problems.append(f"{name}: the run that was replacing it was cut off. Repeat it with --overwrite.")
            continue
        _add_outcome(str(name), Outcome.model_validate(record.details), check)
        expected |= files
    for file, digest in expected.items():
        try:
            if (state := file_state(file, digest)) != "unchanged":
                check.problems.append(f"{file} {'is missing' if state == 'missing' else 'has changed'}.")
        except OSError as error:
            check.problems.append(explain(error))
        check.files += 1
        if progress:
            progress(check.files / len(expected))
    return check


def _add_outcome(name: str, outcome: Outcome, check: OutputCheck) -> None:
    check.problems += (f"{name}: {warning}" for warning in outcome.damage_warnings)
    check.notes += (f"{name}: {omission}" for omission in outcome.omissions)


def _read_manifest(folder: Path, check: OutputCheck) -> dict[Path, str]:
    """Returns the files that it lists."""
    if not (folder / MANIFEST).exists():
        check.problems.append(f"{folder / MANIFEST} is missing: the batch did not finish. Run it again.")
        return {}
    try:
        manifest = BatchManifest.load(folder / MANIFEST)
    except (OSError, UserError) as error:
        check.problems.append(explain(error))
        return {}
    if "include_bad_cycles" not in manifest.job:
        check.notes.append(
            f"{folder} is from release 0.1.0, which exported bad cycles too. Only its files are checked."
        )
    for result in manifest.takes:
        if result.error:
            check.problems.append(f"{result.name}: {result.status}. {result.error}")
        _add_outcome(result.name, result, check)
    for name, reason in manifest.leftovers.items():
        if (folder / name).exists():
            check.notes.append(f"{folder / name} is from an earlier run, and no part of the batch: {reason}.")
            check.problems += check_output(folder / name).problems
    return {folder / name: digest for result in manifest.takes for name, digest in result.sha256.items()}
