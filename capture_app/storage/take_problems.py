"""What is wrong with a take's files, as far as that shows without reading its events."""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from capture_app.common.wording import first_few
from capture_app.schema.drift import DRIFT_MISMATCH, DriftCalibration
from capture_app.schema.journal import read_journal, unreadable_lines
from capture_app.schema.take import (
    EVENTS,
    JOURNAL,
    METADATA,
    Ending,
    Take,
    calibration_files,
    calibration_name,
    text_checksum,
)
from capture_app.storage.library import is_take
from drivers.errors import UserError, explain
from drivers.formats.checksums import Checksums

_CUT_OFF = {Ending.UNFINISHED: "The recording was cut off.", Ending.FAILED: "The recording failed."}


class TakeProblem(NamedTuple):
    # A file is not as it was recorded; or that can no longer be told; or the recording itself ended badly.
    kind: Literal["damaged", "unchecked", "cut_off"]
    file: str
    message: str  # It names no folder unless a file cannot be read at all.

    def __str__(self) -> str:
        return self.message


def take_problems(folder: Path) -> list[TakeProblem]:
    """Empty for what is no take. A changed byte of the events shows only to whatever reads them."""
    if not is_take(folder):
        return []
    problems, take = [], None
    try:
        take = Take.load(folder / METADATA)
    except (OSError, UserError) as error:
        problems.append(TakeProblem("damaged", METADATA, explain(error)))
    for name in (EVENTS, JOURNAL, *_calibration_names(folder, take)):
        try:
            if not (path := folder / name).exists():
                problems.append(TakeProblem("damaged", name, f"{name} is missing. Restore it from a copy."))
            elif name == EVENTS:
                problems += _event_problems(path, take)
            elif message := _text_damage(path, take):
                problems.append(TakeProblem("damaged", name, message))
        except (OSError, UserError) as error:
            problems.append(TakeProblem("damaged", name, explain(error)))
    if take and take.ending in _CUT_OFF:
        problems.append(TakeProblem("cut_off", EVENTS, _CUT_OFF[take.ending]))
    return problems


def checksum_problems(checksums: Checksums, size: int, take: Take | None) -> Iterator[TakeProblem]:
    """Of the table beside a RAW file of this size."""
    name, uncovered = checksums.path.name, size - checksums.covered_bytes
    if not checksums.path.exists():
        if take and take.checksummed:
            yield TakeProblem("unchecked", name, f"{name} is missing, so the events have no checksums.")
    elif checksums.bad_rows:
        yield TakeProblem("unchecked", name, f"{name} is damaged at line {first_few(checksums.bad_rows, 5)}.")
    elif uncovered and take and take.ending not in _CUT_OFF:
        yield TakeProblem("unchecked", name, f"{name} does not cover {uncovered:,} bytes of the events.")


def _event_problems(events: Path, take: Take | None) -> Iterator[TakeProblem]:
    size, checksums = events.stat().st_size, Checksums(events)
    if take and (message := take.size_fault(size)):
        yield TakeProblem("damaged", EVENTS, message)
    elif any(block.crc is None for block in checksums.blocks):
        yield TakeProblem("damaged", EVENTS, f"{EVENTS} is not of the size that it was recorded with. Copy it again.")
    yield from checksum_problems(checksums, size, take)


def _calibration_names(folder: Path, take: Take | None) -> list[str]:
    """Those that it has or had. Before format 3, only a later one or the verdict tells of one that has gone."""
    names = {path.name for path in calibration_files(folder)}
    names |= {calibration_name(index) for index in range(len(names))}
    if take:
        names |= take.file_checksums.keys() - {JOURNAL}
        if take.verdict and any(warning.startswith(DRIFT_MISMATCH) for warning in take.verdict.warnings):
            names.add(calibration_name(0))
    return sorted(names)


def _text_damage(path: Path, take: Take | None) -> str | None:
    cut_off = take is None or take.ending in _CUT_OFF
    if path.name != JOURNAL:
        DriftCalibration.load(path)
    elif lines := unreadable_lines(path, cut_off):
        return f"{JOURNAL} cannot be read at line {first_few(lines, 5)}."
    if take and path.name in take.file_checksums:
        if text_checksum(path) != take.file_checksums[path.name]:
            return f"{path.name} has changed since it was recorded. Restore it from a copy."
    elif take and path.name == JOURNAL:
        kinds = {entry.kind for entry in read_journal(path)}
        if (not cut_off and "end" not in kinds) or (take.verdict and take.verdict.openings and "opening" not in kinds):
            return f"{JOURNAL} has lost lines. Restore it from a copy."
    return None
