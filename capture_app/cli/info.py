"""`info`: says what a recording holds."""

import json

import typer

from capture_app.cli.console import progress_bar
from capture_app.cli.options import (
    Json,
    SourceArgument,
    TimeUnitOption,
    Topic,
)


def info(source: SourceArgument, as_json: Json = False, time_unit: TimeUnitOption = None, topic: Topic = None) -> None:
    """Count a recording's events and judge its iris cycles."""
    from capture_app.sources import Source
    from capture_app.survey import Survey
    from capture_app.takes.damage import summary
    from capture_app.takes.recovery import recover
    from capture_app.takes.verdict import current_verdict
    from drivers.footage.containers import ReadOptions

    opened = Source(source, options=ReadOptions(time_unit, topic))
    with progress_bar("Reading") as progress:
        if opened.take and not opened.take.verdict:
            opened.take = recover(source, progress)
        survey = Survey.with_keyframes(opened, progress)
    if opened.take:
        opened.take.verdict = current_verdict(survey)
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
        lines.append(f"Verdict    {opened.take.verdict or 'None: the take is still being recorded.'}")
    if opened.footage:
        lines.append(f"Pictures   {len(opened.footage.frame_times):,}")
    else:
        lines.append(f"Openings   {len(survey.cycles) or 'none, so no keyframe'}")
    for cycle in survey.cycles:
        closes = "" if cycle.close_t_us is None else f", closes at {_seconds(cycle.close_t_us)}"
        lines.append(f"  opens at {_seconds(cycle.open_t_us)}, motion from {_seconds(cycle.motion_t_us)}{closes}")
    lines += (f"  commanded at {_seconds(t_us)}, but never came" for t_us in survey.missed_openings)
    if verdicts := survey.cycle_verdicts:
        lines.append(f"Cycles     {sum(verdict.good for verdict in verdicts)} good, of {len(verdicts)}")
        lines += (f"  {verdict}" for verdict in verdicts if not verdict.good)
    placed = {one for verdict in verdicts for one in verdict.damage}
    if elsewhere := [one for one in survey.damage if one not in placed]:
        lines.append(f"Damage     Outside the whole cycles: {summary(elsewhere)}.")
    lines += (f"Note       {note}" for note in opened.file.notes)
    typer.echo("\n".join(lines))


def _seconds(t_us: int | None) -> str:
    return f"{(t_us or 0) / 1e6:.6f} s"
