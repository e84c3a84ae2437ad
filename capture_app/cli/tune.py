"""`tune`: finds the schedule that suits the scene."""

import json
from contextlib import closing
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from capture_app.cli import options
from capture_app.cli.console import progress_bar, say
from capture_app.core.rig_options import RigOptions
from drivers.errors import UserError


def tune(
    rig: RigOptions,
    out: Annotated[
        Path | None, Option(metavar="PNG", help="The contact sheet; tune_DATE_TIME.png unless given.")
    ] = None,
    as_json: options.Json = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Sweep A_E and v_A on the scene in view, write a contact sheet, and recommend a setting and τ."""
    from capture_app.acquisition.ring_buffer import RingBuffer
    from capture_app.acquisition.startup import running_engine
    from capture_app.common.image_file import write_picture
    from capture_app.core.controller_runner import ControllerRunner, sender
    from capture_app.core.warm_up import warm_up
    from capture_app.reconstruction.method import load_method
    from capture_app.schema.provenance import Provenance
    from capture_app.schema.schedule import Schedule
    from capture_app.storage.owned_output import OwnedOutput
    from capture_app.tuning.contact_sheet import contact_sheet
    from capture_app.tuning.sweep import Sweep

    out = out or Path(f"tune_{datetime.now():%Y%m%d_%H%M%S}.png")
    if out.suffix.lower() != ".png":
        raise UserError(f"--out must end in .png, not '{out.name}'.")
    choice = rig.over_profile(say)
    warm_up(say)
    with OwnedOutput(out).write(Provenance(), overwrite) as draft, closing(RingBuffer()) as ring:
        with (
            running_engine(choice, Schedule(), ring, adapt=True) as engine,
            progress_bar("Tuning") as progress,
        ):
            say("Keep the camera still. This takes about a minute.")
            sweep, cued = Sweep(sender(engine)), False

            def report(share: float) -> None:
                nonlocal cued
                if sweep.holds and not cued:
                    cued = True
                    say("Choosing τ. Now let things move as they will in a take.")
                progress(share)

            ControllerRunner(engine, ring, sweep, load_method().denoise).run(report)
        write_picture(draft.path, contact_sheet(sweep.trials, sweep.best))
    if not sweep.best:
        raise UserError(f"{sweep.message} See {out}.")
    closures = sweep.holds.closures if sweep.holds else []
    if as_json:
        trials = [
            trial.setting._asdict() | {"estimated_psnr": trial.psnr, "openings": list(map(asdict, trial.scores))}
            for trial in sweep.trials
        ]
        holds = [{"seconds": closure.seconds, "closure_db": closure.db} for closure in closures]
        result = {"recommended": sweep.best.setting._asdict(), "period": sweep.period, "sheet": str(out)}
        typer.echo(json.dumps(result | {"trials": trials, "holds": holds}, indent=2))
        return
    for trial in sweep.trials:
        typer.echo(f"{trial.setting!s:45} {trial.outcome}")
    for closure in closures:
        typer.echo(f"{f'Hold of {closure.seconds:.1f} s':45} closure {closure.db:.1f} dB")
    typer.echo(f"{sweep.message}. The contact sheet is {out}")
