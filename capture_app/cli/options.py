"""Options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

SOURCE_HELP = "A take's folder, a .raw, .dat or .aedat4 file, or an AMED sequence's folder."


class Mode(StrEnum):
    FULL = "full"
    LIVE = "live"


class Method(StrEnum):
    FULL = "full"
    LIVE = "live"
    FIT = "fit"


ModeOption = Annotated[Mode, Option(help="live uses only the past, as the preview does.")]
KeyframeEvery = Annotated[int | None, Option(min=1, metavar="N", help="DAVIS: every Nth frame, and the last.")]
SourceArgument = Annotated[Path, Argument(metavar="SOURCE", help=SOURCE_HELP)]
Aperture = Annotated[float, Option(help="A_E, as a fraction of the iris's travel from first light.")]
Speed = Annotated[float, Option(help="v_A, as a fraction of the lens's top speed.")]
ModelOption = Annotated[str, Option(metavar="NAME_OR_FOLDER", help="A built-in model, or a bundle's folder.")]
CalibrationOption = Annotated[Path | None, Option(help="A drift calibration to use instead of the take's own.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace earlier output.")]
Json = Annotated[bool, Option("--json", help="Print JSON and nothing else.")]
