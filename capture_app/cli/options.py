"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

SOURCE_HELP = "A take's folder, or a .raw or .dat file."

SourceArgument = Annotated[Path, Argument(metavar="SOURCE", help=SOURCE_HELP)]
Aperture = Annotated[float, Option(help="A_E, as a fraction of the iris's travel from first light.")]
Speed = Annotated[float, Option(help="v_A, as a fraction of the lens's top speed.")]
ModelOption = Annotated[str, Option(metavar="NAME_OR_FOLDER", help="A built-in model, or a bundle's folder.")]
CalibrationOption = Annotated[Path | None, Option(help="A drift calibration to use instead of the take's own.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace earlier output.")]
Json = Annotated[bool, Option("--json", help="Print JSON and nothing else.")]
