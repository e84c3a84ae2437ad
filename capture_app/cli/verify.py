"""`verify`: checks that takes and output are whole."""

import json
from pathlib import Path
from typing import Annotated

import typer

from capture_app.cli.console import EXIT_RESHOOT, progress_bar
from capture_app.cli.options import Json


def verify(
    path: Annotated[Path, typer.Argument(help="A take, a folder of takes, a published set, or other output.")],
    as_json: Json = False,
) -> None:
    """Check files against their checksums. Exits with 0 only if all is whole."""
    from capture_app.export.verify import verify_path

    with progress_bar("Verifying") as progress:
        reports = list(verify_path(path, progress))
    statuses = [report.status for report in reports]
    whole = statuses.count("whole")
    if as_json:
        checked = [report.model_dump(mode="json") for report in reports]
        typer.echo(json.dumps({"whole": whole == len(reports), "checked": checked}, indent=2))
    else:
        for report in reports:
            typer.echo(f"{report.path}: {report.status}")
            for line in (*report.problems, *report.losses, *report.bad_cycles, *report.notes):
                typer.echo(f"  {line}")
        if len(reports) > 1:
            typer.echo(f"Whole: {whole} of {len(reports)}.")
    if whole < len(reports):
        raise typer.Exit(1 if "damaged" in statuses else EXIT_RESHOOT)
