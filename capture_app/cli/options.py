"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from drivers.datasets.readers import KINDS

SOURCE_HELP = f"{KINDS[0].upper()}{KINDS[1:]}."

TimeUnit = Literal["s", "ms", "us", "ns"]

TimeUnitOption = Annotated[TimeUnit | None, Option(help="Of an HDF5 file's or a table's times, if it does not tell.")]
Topic = Annotated[str | None, Option(help="A bag with several cameras: the topic of the events to read.")]
Gamma = Annotated[
    float | None, Option(help="Of a recording's frames: 1 is linear, 2.2 encoded. Else the file's, or its format's.")
]
KeyframeEvery = Annotated[
    int | None, Option(min=1, metavar="N", help="A recording with frames: every Nth, and the last.")
]
SourceArgument = Annotated[Path, Argument(metavar="SOURCE", help=SOURCE_HELP)]
Aperture = Annotated[float, Option(help="A_E, as a fraction of the iris's travel from first light.")]
Speed = Annotated[float, Option(help="v_A, as a fraction of the lens's top speed.")]
ModelOption = Annotated[str, Option(metavar="NAME_OR_FOLDER", help="A built-in model, or a bundle's folder.")]
CalibrationOption = Annotated[Path | None, Option(help="A drift calibration to use instead of the take's own.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace earlier output.")]
Json = Annotated[bool, Option("--json", help="Print JSON and nothing else.")]
