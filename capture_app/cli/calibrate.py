"""`calibrate`: measures the rig."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer
from typer import Argument, Option

from capture_app.cli import options
from capture_app.cli.capture import record_take
from capture_app.cli.console import progress_bar, say
from drivers.errors import UserError

app = typer.Typer(help="Measure the rig.", no_args_is_help=True, rich_markup_mode=None)


@app.command()
def drift(
    source: Annotated[Path | None, Argument(help="A recording of the board. Without it, one is made now.")] = None,
    out: Annotated[Path | None, Option(help="Write the calibration here instead of storing it for the rig.")] = None,
    openings: Annotated[int, Option(min=3, max=100, help="How many to record.")] = 8,
    camera: options.CameraOption = None,
    lens: options.LensOption = None,
    aperture: options.Aperture = 0.25,
    speed: options.Speed = 1.0,
    scene: options.Scene = "white",
    size: options.SimSize = None,
    light: options.Light = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Make the drift matrix from openings in front of an evenly lit white board."""
    from capture_app.capture.rig import RigChoice
    from capture_app.capture.schedule import Schedule
    from capture_app.keyframes.drift import rig_calibration_path
    from capture_app.sources import Source
    from capture_app.takes.board import calibrate_drift
    from drivers.sim.rig import Simulation

    if out and out.exists() and not overwrite:
        raise UserError(f"{out} already exists. Choose another --out, or add --overwrite.")
    with TemporaryDirectory() as scratch:
        if source is None:
            say(f"Recording {openings} openings. The board must fill the view.")
            choice = RigChoice(camera, lens, options.simulation(Simulation(), scene, size, light))
            schedule = Schedule(aperture, speed, period=0.6 + 1.6 * aperture / max(speed, 0.01))
            source = record_take(choice, schedule, Path(scratch), openings - 1, calibrated=False)
        board = Source(source)
        if out is None:
            if board.take is None:
                raise UserError(f"{source} does not say which rig it comes from. Add --out FILE.")
            out = rig_calibration_path(board.take.camera, board.take.lens)
        with progress_bar("Measuring") as progress:
            calibration = calibrate_drift(board, progress)
    calibration.save(out)
    say(f"From {calibration.openings} openings: left edge against right, {calibration.left_to_right:+.2%} in time.")
    typer.echo(out)
