"""`doctor`: checks the computer and the rig."""

import json
from pathlib import Path
from textwrap import indent
from typing import Annotated

import typer
from typer import Option

from capture_app.cli import options


def doctor(
    as_json: options.Json = False,
    out: Annotated[Path | None, Option(metavar="DIR", help="The folder whose disk to check.")] = None,
    port: Annotated[str | None, Option(help="Check this Grbl port instead of a LensConnect.")] = None,
) -> None:
    """Check the devices, the disk, ONNX Runtime and Qt. Exits with 1 if anything needs attention."""
    from capture_app.doctor import examine
    from capture_app.places import recordings_folder

    findings = list(examine(out or recordings_folder(), port))
    ready = all(finding.status == "ok" for finding in findings)
    if as_json:
        typer.echo(json.dumps({"ok": ready, "checks": [vars(finding) for finding in findings]}, indent=2))
    else:
        for finding in findings:
            typer.echo(f"{finding.check:<14} {finding.status:<15} {finding.detail}")
            if finding.remedy:
                typer.echo(indent(finding.remedy, " " * 31))
    raise typer.Exit(not ready)
