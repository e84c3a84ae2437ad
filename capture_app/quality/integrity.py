"""Checks that a recording is whole. It writes nothing, and decodes only what its checksums cannot vouch for."""

from contextlib import suppress
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, computed_field

from capture_app.analysis.damage import add_loss, damage_of
from capture_app.analysis.recording_index import RecordingIndex
from capture_app.common.progress import Progress
from capture_app.quality.recovery import being_recorded
from capture_app.schema.damage import CycleVerdict, Damage, summary
from capture_app.schema.labels import Labels
from capture_app.schema.take import EVENTS, METADATA, Take
from capture_app.storage.source import Source
from capture_app.storage.take_problems import checksum_problems, take_problems
from drivers.errors import UserError, reporting
from drivers.formats.checksums import Checksums
from drivers.formats.events import Loss


class IntegrityReport(BaseModel):
    path: Path
    kind: Literal["recording", "output"] = "recording"
    problems: list[str] = []  # Files that are not as they were written, or cannot be shown to be.
    losses: list[str] = []  # What never reached the files.
    notes: list[str] = []
    checked_bytes: int = 0  # By checksum.
    unchecked_bytes: int = 0
    damage: list[Damage] = []
    bad_cycles: list[CycleVerdict] = []

    @computed_field  # type: ignore[prop-decorator]
    @property
    def status(self) -> Literal["whole", "incomplete", "damaged"]:
        return "damaged" if self.problems else "incomplete" if self.losses else "whole"


def check_take(folder: Path, progress: Progress) -> IntegrityReport:
    report, take = IntegrityReport(path=folder), None
    if being_recorded(folder):
        report.losses.append("It is still being recorded, and was not checked.")
        return report
    problems = take_problems(folder)
    report.problems += (str(one) for one in problems if one.kind != "cut_off")
    with suppress(OSError, UserError):  # It is among the problems.
        take = Take.load(folder / METADATA)
    with reporting(report.problems.append):
        Labels.of(folder)
    if (events := folder / EVENTS).exists():
        # Without its other files, the events can still be read as a bare file.
        as_bare = any(one.kind == "damaged" and one.file != EVENTS for one in problems)
        with reporting(report.problems.append):
            _check_events(events if as_bare else folder, events, take, report, progress)
    report.problems = list(dict.fromkeys(report.problems))
    report.losses += (str(one) for one in problems if one.kind == "cut_off")
    if take and take.verdict and not take.verdict.good and not report.losses:
        report.notes.append(f"Its verdict was: {take.verdict}")
    return report


def check_bare_file(path: Path, progress: Progress) -> IntegrityReport:
    report = IntegrityReport(path=path)
    with reporting(report.problems.append):
        _check_events(path, path, None, report, progress)
    return report


def _check_events(source: Path, events: Path, take: Take | None, report: IntegrityReport, progress: Progress) -> None:
    stored, size, checksums = take and take.verdict, events.stat().st_size, Checksums(events)
    report.damage = _failed_blocks(checksums, progress)
    report.checked_bytes, report.unchecked_bytes = checksums.covered_bytes, size - checksums.covered_bytes
    if report.damage:
        report.problems.append(f"{events.name} has changed since it was recorded: {summary(report.damage, 10)}.")
    if problems := list(checksum_problems(checksums, size, take)):
        report.problems += map(str, problems)
    elif not checksums.path.exists():
        report.notes.append(
            f"It has no checksums{', as version 0.1.0 made none' if take else ''}. Only its structure was checked, "
            "so a changed bit may go unnoticed."
        )
    elif report.unchecked_bytes:
        report.notes.append(f"{report.unchecked_bytes:,} bytes came after the last sync, and have no checksum.")
    with reporting(report.problems.append):
        if stored and not report.damage and not report.unchecked_bytes:
            report.damage, report.bad_cycles = stored.damage, stored.bad_cycles
        else:
            index = RecordingIndex.of(Source(source), progress)
            report.damage, report.bad_cycles = index.damage, [one for one in index.cycle_verdicts if not one.good]
            if index.out_of_range and not checksums.blocks:
                report.problems.append(f"{events.name} has {index.out_of_range:,} event(s) outside the sensor.")
    if lost := [one for one in report.damage if one.kind == "lost_data"]:
        # In a take that was good, it can only have gone since.
        findings = report.problems if stored and stored.good else report.losses
        findings.append(f"In {events.name}, {summary(lost, 10)}.")


def _failed_blocks(checksums: Checksums, progress: Progress) -> list[Damage]:
    losses: list[Loss] = []
    for block, whole in checksums.check():
        if not whole:
            add_loss(losses, block.loss)
        progress(block.end / max(checksums.blocks[-1].end, 1))
    return [damage_of(loss, max(checksums.blocks[-1].end_us, 0)) for loss in losses]
