"""Finding takes, and making things of them."""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import date, datetime
from pathlib import Path
from typing import Any, Literal

from capture_app.api.recording import Recording, StrPath
from capture_app.common.progress import Progress
from capture_app.core.take_filter import SortKey, TakeFilter, VerdictKind, sort_takes
from capture_app.export.formats import EXPORTS
from capture_app.export.jobs import Job
from capture_app.export.publish import run
from capture_app.export.run import run_job
from capture_app.export.verify import verify_path
from capture_app.quality.integrity import IntegrityReport
from capture_app.schema.dataset import Split
from capture_app.schema.labels import Choice
from capture_app.storage.library import read_entries
from drivers.errors import UserError, explain


def ignore(_: object) -> None:
    pass


def _day(given: date | str | None) -> date | None:
    try:
        return None if given is None else datetime.fromisoformat(str(given)).date()
    except ValueError:
        raise UserError(f"A day must be a date, or text such as '2027-01-31', not {given!r}.") from None


def list_takes(
    folder: StrPath,
    text: str = "",
    *,
    scene: str | None = None,
    tag: str | None = None,
    verdict: VerdictKind | None = None,
    choice: Choice | None = None,
    since: date | str | None = None,
    until: date | str | None = None,
    sort: SortKey = "date",
    descending: bool = False,
) -> list[Recording]:
    """Searches as the library does, by the stored verdicts. A take that cannot be opened gives a warning."""
    if not Path(folder).is_dir():
        raise UserError(f"{folder} is not a folder.")
    entries = TakeFilter(text, scene, tag, verdict, choice, _day(since), _day(until)).apply(read_entries(Path(folder)))
    takes = []
    for entry in sort_takes(entries, sort, descending):
        try:
            if entry.problem:
                raise UserError(entry.problem)
            takes.append(Recording(entry.folder))
        except (OSError, UserError) as error:
            warnings.warn(f"{entry.folder} is not listed. {explain(error)}", stacklevel=2)
    return takes


def export(
    source: StrPath,
    out: StrPath,
    format: str = "amed",
    *,
    fps: float = 30,
    start: float | None = None,
    end: float | None = None,
    calibration: StrPath | None = None,
    include_bad_cycles: bool = False,
    include_rejected: bool = False,
    overwrite: bool = False,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Progress = ignore,
) -> list[str]:
    """As the command does, for a take or a folder of takes. Returns its warnings."""
    if format not in EXPORTS:
        raise UserError(f"The format must be one of {', '.join(EXPORTS)}, not {format!r}.")
    job = Job(
        format,
        fps=fps,
        calibration=Path(calibration) if calibration else None,
        include_bad_cycles=include_bad_cycles,
        include_rejected=include_rejected,
        start=start,
        end=end,
    )
    _, report = run_job(job, Path(source), Path(out), progress, ignore, include_rejected, overwrite, jobs, scheduler)
    report.raise_failures()
    return report.warnings


def reconstruct(
    source: StrPath,
    out: StrPath,
    *,
    mode: Literal["full", "live", "fit"] = "full",
    fps: float = 30,
    model: str = "compact",
    video: bool = False,
    overwrite: bool = False,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Progress = ignore,
) -> list[str]:
    """As the command does: a video if `out` ends in .mp4 or with `video`, else pictures. Returns its warnings."""
    if mode not in ("full", "live", "fit"):
        raise UserError(f"The mode must be full, live or fit, not {mode!r}.")
    video = video or Path(out).suffix.lower() == ".mp4"
    job = Job("mp4" if video else "frames", mode, fps, model, include_bad_cycles=True, include_rejected=True)
    _, report = run_job(job, Path(source), Path(out), progress, ignore, False, overwrite, jobs, scheduler)
    report.raise_failures()
    return report.warnings


@dataclass(frozen=True)
class Verification:
    """It is true if all is whole."""

    checked: list[IntegrityReport]

    @property
    def whole(self) -> bool:
        return all(report.status == "whole" for report in self.checked)

    @property
    def problems(self) -> list[str]:
        return [f"{report.path}: {line}" for report in self.checked for line in (*report.problems, *report.losses)]

    def __bool__(self) -> bool:
        return self.whole


def verify(path: StrPath, *, progress: Progress = ignore) -> Verification:
    """Checks a take, a folder of takes, a published set or other output."""
    return Verification(list(verify_path(Path(path), progress)))


def publish(
    takes: StrPath,
    out: StrPath,
    *,
    title: str | None = None,
    authors: Iterable[str] | None = None,
    licence: str | None = None,
    citation: str | None = None,
    description: str | None = None,
    splits: Mapping[str, Split | None] | None = None,
    shares: tuple[float, float, float] | None = None,
    seed: int | None = None,
    fps: float | None = None,
    include_undecided: bool | None = None,
    include_notes: bool | None = None,
    prune: bool = False,
    overwrite: bool = False,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Progress = ignore,
) -> run.PublishReport:
    """What is None stays as the set remembers it. If a take fails, the others are published and then it raises."""
    card: dict[str, Any] = {"title": title, "authors": authors, "licence": licence, "citation": citation}
    changes = card | {"description": description, "splits": splits, "shares": shares, "seed": seed, "fps": fps}
    changes |= {"include_undecided": include_undecided, "include_notes": include_notes}
    report = run.publish(Path(takes), Path(out), changes, progress, ignore, prune, overwrite, jobs, scheduler)
    report.raise_failures()
    return report
