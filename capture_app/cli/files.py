"""The commands that read a recording."""

import json
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from capture_app.cli.console import progress_bar, say
from capture_app.cli.options import (
    CalibrationOption,
    Json,
    KeyframeEvery,
    Mode,
    ModelOption,
    ModeOption,
    Overwrite,
    SourceArgument,
)
from drivers.errors import UserError

_LEAST_FPS, _MOST_FPS = 0.01, 10_000


def info(source: SourceArgument, as_json: Json = False) -> None:
    """Count a recording's events and list its iris cycles."""
    from capture_app.sources import Source
    from capture_app.survey import Survey

    opened = Source(source)
    with progress_bar("Reading") as progress:
        survey = Survey(opened).run(progress)
    if as_json:
        typer.echo(json.dumps(survey.report(), indent=2))
        return
    lines = [
        f"Sensor     {opened.file.size.width}x{opened.file.size.height}, {opened.file.encoding}",
        f"Events     {survey.events:,}, of which {survey.on_events:,} ON",
        f"Triggers   {survey.triggers:,}",
    ]
    if survey.events:
        lines.append(f"Time       {_seconds(survey.first_t_us)} to {_seconds(survey.last_t_us)}")
    if survey.out_of_range:
        lines.append(f"Dropped    {survey.out_of_range:,} events outside the sensor")
    if survey.time_jumps:
        lines.append(f"Gaps       {survey.time_jumps:,} jumps in the time words")
    if survey.dropped_by_sensor or survey.lost_after_sensor:
        lines.append(
            f"Lost       {survey.dropped_by_sensor:,} events in the sensor, {survey.lost_after_sensor:,} after it"
        )
    if opened.take:
        lines.append(f"Verdict    {opened.take.verdict or 'None: the take was cut off, or is still being recorded.'}")
    if opened.footage:
        lines.append(f"Pictures   {len(opened.footage.frame_times):,}")
    else:
        lines.append(f"Openings   {len(survey.cycles) or 'none, so no keyframe'}")
    for cycle in survey.cycles:
        closes = "" if cycle.close_t_us is None else f", closes at {_seconds(cycle.close_t_us)}"
        lines.append(f"  opens at {_seconds(cycle.open_t_us)}, motion from {_seconds(cycle.motion_t_us)}{closes}")
    lines += (f"  commanded at {_seconds(t_us)}, but never came" for t_us in survey.missed_openings)
    typer.echo("\n".join(lines))


def reconstruct(
    source: SourceArgument,
    out: Annotated[Path, Option(help="A video if it ends in .mp4, else a folder of pictures.")],
    mode: ModeOption = Mode.FULL,
    fps: Annotated[float, Option(help="Frames per second of sensor time.")] = 30,
    model: ModelOption = "compact",
    calibration: CalibrationOption = None,
    keyframe_every: KeyframeEvery = None,
    overwrite: Overwrite = False,
) -> None:
    """Turn a recording into video."""
    if not _LEAST_FPS <= fps <= _MOST_FPS:
        raise UserError(f"--fps must be from {_LEAST_FPS} to {_MOST_FPS}, not {fps:g}.")
    from capture_app.reconstruction import offline
    from capture_app.reconstruction.runtime import Model
    from capture_app.sources import Source

    opened, bundle = Source(source, calibration, keyframe_every), Model(model)
    say(bundle.whereabouts)
    with progress_bar("Reconstructing") as progress:
        count = offline.reconstruct(opened, out, bundle, fps, mode is Mode.LIVE, overwrite, progress)
    typer.echo(f"Wrote {count} frame{'s' * (count != 1)} to {out}")


def _seconds(t_us: int | None) -> str:
    return f"{(t_us or 0) / 1e6:.6f} s"
