"""Options that several commands share."""

import re
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from drivers.errors import UserError

if TYPE_CHECKING:
    from drivers.sim.rig import Simulation


class CameraKind(StrEnum):
    SIM = "sim"
    METAVISION = "metavision"
    NEUROMORPHIC = "neuromorphic"


class LensKind(StrEnum):
    SIM = "sim"
    LENSCONNECT = "lensconnect"


SOURCE_HELP = "A take's folder, or a .raw or .dat file."

SourceArgument = Annotated[Path, Argument(metavar="SOURCE", help=SOURCE_HELP)]
CameraOption = Annotated[CameraKind | None, Option(help="Without it, whichever is attached.")]
LensOption = Annotated[LensKind | None, Option(help="Without it, the one that goes with the camera.")]
Aperture = Annotated[float, Option(help="A_E, as a fraction of the iris's travel from first light.")]
Speed = Annotated[float, Option(help="v_A, as a fraction of the lens's top speed.")]
ModelOption = Annotated[str, Option(metavar="NAME_OR_FOLDER", help="A built-in model, or a bundle's folder.")]
CalibrationOption = Annotated[Path | None, Option(help="A drift calibration to use instead of the take's own.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace earlier output.")]
Scene = Annotated[str | None, Option(help="Simulator: demo, white, dark, or a picture or video file.")]
SimSize = Annotated[str | None, Option("--size", metavar="WxH", help="Simulator: 640x360 unless given.")]
Light = Annotated[float | None, Option(min=0, max=1000, help="Simulator: brightness, 1 unless given.")]


def simulation(base: "Simulation", scene: str | None, size: str | None, light: float | None) -> "Simulation":
    if size is not None:
        if not (sides := re.fullmatch(r"\s*([0-9]{1,9})\s*[xX×]\s*([0-9]{1,9})\s*", size)):
            raise UserError(f"--size must look like 1280x720, not '{size}'.")
        base = replace(base, width=int(sides[1]), height=int(sides[2]))
    return replace(base, scene=scene or base.scene, light=base.light if light is None else light)
