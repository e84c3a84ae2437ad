"""`doctor`: checks the computer and the rig."""

import json
from dataclasses import replace
from pathlib import Path
from textwrap import indent
from typing import Annotated

import typer
from typer import Option

from capture_app.cli import options
from capture_app.cli.console import say
from drivers.errors import UserError


def doctor(
    as_json: options.Json = False,
    out: Annotated[Path | None, Option(metavar="DIR", help="The folder whose disk to check.")] = None,
    port: Annotated[str | None, Option(help="Check this Grbl port instead of the rig profile's lens.")] = None,
    report: Annotated[Path | None, Option(metavar="FILE", help="Gather a bug report in it. Nothing is sent.")] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Check the devices, the disk, ONNX Runtime and Qt. Exits with 1 if anything needs attention."""
    from capture_app.common.paths import recordings_folder
    from capture_app.core.bug_report import bug_report
    from capture_app.core.doctor import Finding, examine
    from capture_app.schema.provenance import Provenance
    from capture_app.schema.settings import RigConfig
    from capture_app.storage.owned_output import OwnedOutput
    from capture_app.storage.settings import load_profile

    try:
        rig, findings = load_profile(), []
    except UserError as error:
        rig, findings = RigConfig(), [Finding("rig profile", "broken", str(error))]
    findings += examine(out or recordings_folder(), replace(rig, lens="grbl", port=port) if port else rig)
    ready = all(finding.ok for finding in findings)
    table = "\n".join(
        f"{one.check:<14} {one.status:<15} {one.detail}\n{indent(one.remedy, ' ' * 31)}".rstrip() for one in findings
    )
    typer.echo(json.dumps({"ok": ready, "checks": list(map(vars, findings))}, indent=2) if as_json else table)
    if report:
        with OwnedOutput(report).write(Provenance(), overwrite) as draft:
            draft.path.write_text(bug_report(table), "utf-8", "backslashreplace")
        say(f"Wrote {report}. It names your folders, takes and devices: read it before you share it.")
    raise typer.Exit(not ready)
