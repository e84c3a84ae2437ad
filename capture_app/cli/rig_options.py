"""The options that choose and set up the rig, shared by every command that opens one."""

import inspect
from typing import Annotated, get_args

from typer import Option

from capture_app.core.rig_options import RigOptions

Scene = Annotated[str | None, Option(help="Simulator: demo, white, dark, or a picture or video file.")]
SimSize = Annotated[str | None, Option(metavar="WxH", help="Simulator: 640x360 unless given.")]

_OPTIONS = {
    "camera": Option(help="Without it, the rig profile's, or whichever is attached."),
    "lens": Option(help="Without it, the rig profile's or a LensConnect, or sim with --camera sim."),
    "camera_serial": Option(help="Which of several cameras."),
    "lens_serial": Option(help="Which of several LensConnects, by USB serial."),
    "port": Option(help="Grbl: the serial port."),
    "travel": Option(help="Grbl: from open to closed, in its units."),
    "read_pause": Option(min=0, max=1, help="LensConnect: seconds before each reply."),
    "hottest_lens": Option(help="Warn above this many degrees Celsius; 60 unless given."),
    "settings": Option("--settings", "--biases", help="A .bias or Metavision JSON file."),
    "roi": Option(metavar="X,Y,W,H", help="Use only this part of the sensor, or all of it: full."),
    "trigger": Option(help="Record the trigger input."),
    "trail_ms": Option(help="Expert: the TRAIL filter, for openings that saturate."),
    "profile": Option(help="Start from the stored devices and camera settings: see `rig show`."),
    "scene": get_args(Scene)[1],
    "size": get_args(SimSize)[1],
    "light": Option(min=0, max=1000, help="Simulator: brightness, 1 unless given."),
    "pace": Option(min=0, max=100, help="Simulator: how fast things move, 1 unless given."),
    "flicker": Option(min=0, max=1, help="Simulator: the depth of mains flicker."),
    "mains_hz": Option(min=50, max=60, help="Simulator: the mains frequency, 50 unless given."),
    "room": Option(help="Simulator: steady, clouds, passer-by, lamp, night, leaky-iris or shaky-lens."),
    "sim_focus": Option(min=0, max=4000, help="Simulator: where the focus motor starts. It is sharp at 3000."),
    "uncalibrated": Option(help="Simulator: start without knowing the iris's travel."),
}
RIG_PARAMETERS = [
    field.replace(annotation=Annotated[field.annotation, _OPTIONS[name]])
    for name, field in inspect.signature(RigOptions).parameters.items()
]
