"""`shots`: shows how a shot list is read."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument

from capture_app.cli.options import Json


def shots(
    path: Annotated[Path, Argument(metavar="LIST", help="A .xlsx workbook, or CSV.")], as_json: Json = False
) -> None:
    """Show how a shot list is read, and which of its columns are not."""
    from capture_app.storage.shot_list import read_shot_list

    found = read_shot_list(path)
    lines = [*found.reading, "", *map(str, found.shots)]
    typer.echo(json.dumps(asdict(found), indent=2) if as_json else "\n".join(lines))
