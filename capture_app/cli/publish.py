"""`publish`: the kept takes as one data set."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from capture_app.cli.console import progress_bar, say
from capture_app.cli.products import Scheduler, Workers
from capture_app.common.progress import WARNING
from drivers.errors import UserError
from drivers.limits import MAX_SETTINGS_BYTES, check_size

_OPTIONS = {"title": "--title", "authors": "--author", "licence": "--licence", "citation": "--citation"}
_SPLITS = {"val": "validation", "valid": "validation", "auto": None}


def _text(given: str | None) -> str | None:
    """`@FILE` stands for the file's text. BibTeX starts with @ too, but has a brace."""
    if not (given and given.startswith("@")) or "{" in given:
        return given
    try:
        return check_size(Path(given[1:]), MAX_SETTINGS_BYTES).read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise UserError(f"{given[1:]} is not text in UTF-8. Save it as that.") from None


def _placed(splits: list[str]) -> dict[str, str | None]:
    if wrong := [text for text in splits if "=" not in text]:
        raise UserError(f"--split must look like kitchen=test, not '{wrong[0]}'.")
    pairs = (text.rpartition("=")[::2] for text in splits)
    return {scene: _SPLITS.get(name := split.strip().lower(), name) for scene, split in pairs}


def publish(
    takes: Annotated[Path, Argument(help="A folder of takes.")],
    out: Annotated[Path, Option(metavar="DIR", help="The set. It remembers the options down to --include-notes.")],
    title: Annotated[str | None, Option(help="For the card.")] = None,
    author: Annotated[list[str] | None, Option(help="For the card. Give it once for each.")] = None,
    licence: Annotated[str | None, Option("--licence", "--license", help="Such as CC-BY-4.0.")] = None,
    citation: Annotated[str | None, Option(metavar="TEXT|@FILE", help="For the card.")] = None,
    description: Annotated[str | None, Option(metavar="TEXT|@FILE", help="The card's opening, in Markdown.")] = None,
    split: Annotated[
        list[str] | None, Option(metavar="SCENE=SPLIT", help="Put a scene in train, validation or test; or auto.")
    ] = None,
    shares: Annotated[
        tuple[float, float, float] | None, Option(metavar="TRAIN VAL TEST", help="Of the scenes; 80 10 10 at first.")
    ] = None,
    seed: Annotated[int | None, Option(help="A new seed, or new shares, deals the scenes out afresh.")] = None,
    fps: Annotated[float | None, Option(help="Files of events for each second; 30 at first.")] = None,
    include_undecided: Annotated[bool | None, Option(help="Also the takes that are neither kept nor rejected.")] = None,
    include_notes: Annotated[bool | None, Option(help="Publish the takes' notes and the markers' text.")] = None,
    prune: Annotated[bool, Option("--prune", help="Remove the takes that are no longer in the folder.")] = False,
    jobs: Workers = None,
    scheduler: Scheduler = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Use a folder that holds other files; accept takes whose events changed.")
    ] = False,
) -> None:
    """Write the kept takes' good cycles as one data set, with splits, a card and checksums. Uploads nothing."""
    from capture_app.export.publish import run

    changes = {
        "title": title,
        "authors": author or None,
        "licence": licence,
        "citation": _text(citation),
        "description": _text(description),
        "splits": _placed(split or []),
        "shares": shares,
        "seed": seed,
        "fps": fps,
        "include_undecided": include_undecided,
        "include_notes": include_notes,
    }
    with progress_bar("Publishing") as progress:
        report = run.publish(takes, out, changes, progress, say, prune, overwrite, jobs, scheduler)
    if report.lacking:
        options = ", ".join(_OPTIONS[name] for name in report.lacking)
        say(f"{WARNING}The card still lacks its {', '.join(report.lacking)} ({options}).")
    for warning in report.warnings:
        say(f"{WARNING}{warning}")
    typer.echo(str(report))
    report.raise_failures()
