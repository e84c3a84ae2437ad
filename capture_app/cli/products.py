"""The commands that make something of a recording, or of each take in a folder."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Argument, Option

from capture_app.cli import options
from capture_app.cli.console import progress_bar, say
from capture_app.common.progress import WARNING
from capture_app.export.formats import EXPORTS
from drivers.errors import UserError

if TYPE_CHECKING:
    from capture_app.export.jobs import Job

Sources = Annotated[Path, Argument(metavar="SOURCE", help=f"{options.SOURCE_HELP} Or a folder of takes.")]
Fps = Annotated[float, Option(help="Frames per second of sensor time.")]
Rejected = Annotated[bool, Option("--include-rejected", help="A folder of takes: do the rejected ones too.")]
Workers = Annotated[int | None, Option("--jobs", min=1, help="A folder of takes: how many at once.")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="A folder of takes: run on this Dask cluster.")]

Mode = Literal["full", "live", "fit"]
Edge = Literal["rising", "falling", "both"]
Bayer = Literal["RGGB", "GRBG", "GBRG", "BGGR"]
Format = Literal[*EXPORTS]  # type: ignore[valid-type]
_FORMATS_HELP = " ".join(f"{name}: {one.title}." for name, one in EXPORTS.items())
_OF_EVENTS = ", ".join(name for name, one in EXPORTS.items() if one.events_only)


def reconstruct(
    source: Sources,
    out: Annotated[Path, Option(help="A video if it ends in .mp4, else a folder of pictures.")],
    mode: Annotated[Mode, Option(help="live uses only the past, and fit no trained network.")] = "full",
    fps: Fps = 30,
    at: Annotated[
        str | None, Option(metavar="triggers|FILE", help="Frames at the triggers, or at the times in a text file.")
    ] = None,
    edge: Annotated[Edge, Option(help="--at triggers: which edges.")] = "rising",
    channel: Annotated[int | None, Option(min=0, help="--at triggers: which channel; else the lowest.")] = None,
    model: options.ModelOption = "compact",
    calibration: options.CalibrationOption = None,
    keyframe_every: options.KeyframeEvery = None,
    hdr: Annotated[bool, Option("--hdr", help="Also write the keyframes as float TIFF, linear in light.")] = False,
    exposure: Annotated[float, Option(metavar="SECONDS", help="fit: how long each frame is exposed.")] = 0,
    bayer: Annotated[Bayer | None, Option(help="fit: a colour DAVIS's filter, if its frames are mosaics.")] = None,
    video: Annotated[bool, Option("--video", help="A folder of takes: write a video for each.")] = False,
    include_rejected: Rejected = False,
    jobs: Workers = None,
    scheduler: Scheduler = None,
    overwrite: options.Overwrite = False,
    time_unit: options.TimeUnitOption = None,
    topic: options.Topic = None,
    gamma: options.Gamma = None,
) -> None:
    """Turn a recording into video."""
    from capture_app.export.jobs import Job
    from capture_app.storage.library import holds_takes

    if mode != "fit" and (exposure or bayer):
        raise UserError("--exposure and --bayer are for --mode fit.")
    if mode == "fit" and model != "compact":
        raise UserError("--mode fit uses no model. Leave --model out.")
    if not at and (channel is not None or edge != "rising"):
        raise UserError("--edge and --channel are for --at triggers.")
    named_video = out.suffix.lower() == ".mp4"
    job = Job(
        "mp4" if video or named_video else "frames",
        mode,
        fps,
        model,
        calibration,
        keyframe_every,
        hdr,
        exposure,
        bayer,
        include_bad_cycles=True,
        include_rejected=True,
        time_unit=time_unit,
        topic=topic,
        gamma=gamma,
        at=at,
        edge=edge,
        channel=channel,
    )
    several = holds_takes(source)
    if video and not (named_video or several):
        raise UserError("For one video, give an --out that ends in .mp4.")
    if named_video and several:
        raise UserError(f"{source} holds several takes. Give a folder as --out, with --video.")
    _run(job, source, out, include_rejected, overwrite, jobs, scheduler)


def export(
    source: Sources,
    product: Annotated[Format, Option("--format", help=_FORMATS_HELP)],
    out: Annotated[Path, Option(metavar="DIR")],
    fps: Fps = 30,
    start: Annotated[
        float | None, Option(metavar="SECONDS", help=f"{_OF_EVENTS}: from this time, as info gives it.")
    ] = None,
    end: Annotated[float | None, Option(metavar="SECONDS", help=f"{_OF_EVENTS}: up to this time.")] = None,
    calibration: options.CalibrationOption = None,
    include_bad_cycles: Annotated[
        bool, Option("--include-bad-cycles", help="Write cycles with lost data or a failed opening too, marked.")
    ] = False,
    include_rejected: Annotated[
        bool, Option("--include-rejected", help="Write rejected takes and cycles too, and ignore trims.")
    ] = False,
    jobs: Workers = None,
    scheduler: Scheduler = None,
    overwrite: options.Overwrite = False,
    time_unit: options.TimeUnitOption = None,
    topic: options.Topic = None,
    gamma: options.Gamma = None,
) -> None:
    """Write a take, or a folder of takes with a manifest, as a data set."""
    from capture_app.export.jobs import Job

    job = Job(
        product,
        fps=fps,
        calibration=calibration,
        include_bad_cycles=include_bad_cycles,
        include_rejected=include_rejected,
        time_unit=time_unit,
        topic=topic,
        gamma=gamma,
        start=start,
        end=end,
    )
    _run(job, source, out, include_rejected, overwrite, jobs, scheduler)


def _run(
    job: "Job", source: Path, out: Path, rejected: bool, overwrite: bool, workers: int | None, scheduler: str | None
) -> None:
    from capture_app.export.run import run_job

    with progress_bar("Working") as progress:
        written, report = run_job(job, source, out, progress, say, rejected, overwrite, workers, scheduler)
    for warning in report.warnings:
        say(f"{WARNING}{warning}")
    typer.echo(f"Wrote {written}")
    report.raise_failures()
