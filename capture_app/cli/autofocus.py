"""`autofocus`: moves the focus motor to where the keyframes are sharpest."""

import json
from typing import Annotated

import typer
from typer import Option

from capture_app.cli import options
from capture_app.cli.console import progress_bar, say
from capture_app.core.rig_options import RigOptions
from drivers.errors import UserError


def autofocus(
    rig: RigOptions,
    region: Annotated[str | None, Option(metavar="X,Y,W,H", help="The part of the picture to focus on.")] = None,
    aperture: options.Aperture = 0.25,
    as_json: options.Json = False,
) -> None:
    """Search the focus motor's travel for the sharpest keyframe, and leave it there."""
    from contextlib import closing

    from capture_app.acquisition.ring_buffer import RingBuffer
    from capture_app.acquisition.startup import running_engine
    from capture_app.core.controller_runner import ControllerRunner, sender
    from capture_app.core.warm_up import warm_up
    from capture_app.schema.schedule import Schedule
    from capture_app.tuning.autofocus import Autofocus
    from drivers.formats.roi import Roi

    part = Roi.parse(region) if region else None
    warm_up(say)
    with (
        closing(RingBuffer()) as ring,
        running_engine(rig.over_profile(say), Schedule(aperture), ring, adapt=True) as engine,
        progress_bar("Focusing") as progress,
    ):
        say("Keep the camera still. This takes about half a minute.")
        search = Autofocus(sender(engine), part)
        ControllerRunner(engine, ring, search).run(progress)
    if search.position is None:
        raise UserError(search.message)
    curve = [{"position": position, "detail": detail} for position, detail in search.curve]
    typer.echo(json.dumps({"position": search.position, "curve": curve}, indent=2) if as_json else search.message)
