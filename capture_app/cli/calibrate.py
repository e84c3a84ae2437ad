"""`calibrate`: measures the rig."""

from dataclasses import replace
from math import inf
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer
from typer import Argument, Option

from capture_app.cli import options
from capture_app.cli.capture import record_take
from capture_app.cli.console import progress_bar, say
from capture_app.core.rig_options import RigOptions
from drivers.errors import UserError

app = typer.Typer(help="Measure the rig.", no_args_is_help=True, rich_markup_mode=None)


@app.command()
def drift(
    rig: RigOptions,
    source: Annotated[Path | None, Argument(help="A recording of the board. Without it, one is made now.")] = None,
    out: Annotated[Path | None, Option(help="Write the calibration here instead of storing it for the rig.")] = None,
    openings: Annotated[int, Option(min=3, max=100, help="How many to record.")] = 8,
    aperture: options.Aperture = 0.25,
    speed: options.Speed = 1.0,
    overwrite: options.Overwrite = False,
) -> None:
    """Make the drift matrix from openings in front of an evenly lit white board."""
    from capture_app.calibration.drift_recording import calibrate_drift
    from capture_app.schema.provenance import Provenance
    from capture_app.schema.schedule import Schedule
    from capture_app.storage.calibrations import drift_calibration_path
    from capture_app.storage.owned_output import OwnedOutput
    from capture_app.storage.source import Source
    from capture_app.storage.source_files import source_files

    inputs = source_files(source) if source else {}
    output = out and OwnedOutput(out, sources=inputs.values())
    if output:
        output.check(overwrite)
    with TemporaryDirectory() as scratch:
        if source is None:
            say(f"Recording {openings} openings. The board must fill the view.")
            choice = replace(rig, scene=rig.scene or "white").over_profile(say)
            schedule = Schedule(aperture, speed, period=0.6 + 1.6 * aperture / max(speed, 0.01))
            source = record_take(choice, schedule, Path(scratch), openings - 1, board=True)
        board = Source(source)
        if out is None:
            if board.take is None:
                raise UserError(f"{source} does not say which rig it comes from. Add --out FILE.")
            out = drift_calibration_path(board.take.camera, board.take.lens, board.conditions_at(-inf))
        with progress_bar("Measuring") as progress:
            calibration = calibrate_drift(board, progress)
    if output:
        with output.write(Provenance.of(inputs), overwrite) as draft:
            calibration.save(draft.path)
    else:
        calibration.save(out)
    say(str(calibration))
    typer.echo(out)


@app.command()
def iris(rig: RigOptions) -> None:
    """Find which way the iris closes, first light, and the timing of its moves. Aim at a lit, still scene."""
    from capture_app.calibration.run import calibrate

    typer.echo(calibrate("iris", rig.over_profile(say), say))


@app.command()
def hot_pixels(rig: RigOptions) -> None:
    """Close the iris, find the pixels that still fire, and mask them from now on."""
    from capture_app.calibration.run import calibrate

    typer.echo(calibrate("hot-pixels", rig.over_profile(say), say))
