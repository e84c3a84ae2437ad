"""`info`: says what a recording holds."""

import json
from itertools import chain, repeat
from typing import Annotated

import typer

from capture_app.cli.console import progress_bar
from capture_app.cli.options import Gamma, Json, KeyframeEvery, SourceArgument, TimeUnitOption, Topic


def info(
    source: SourceArgument,
    as_json: Json = False,
    time_unit: TimeUnitOption = None,
    topic: Topic = None,
    gamma: Gamma = None,
    keyframe_every: KeyframeEvery = None,
    closure: Annotated[bool, typer.Option(help="Measure the closure scores that are not stored.")] = True,
) -> None:
    """Count a recording's events and judge and score its iris cycles."""
    from capture_app.quality.recovery import recover
    from capture_app.quality.scoring import analysed, scored
    from capture_app.quality.verdict import current_verdict
    from capture_app.schema.damage import closure_summary, summary
    from capture_app.schema.scores import CLOSURE_METHOD
    from capture_app.storage.source import Source
    from drivers.datasets.containers import ReadOptions

    opened = Source(source, keyframe_every=keyframe_every, options=ReadOptions(time_unit, topic, gamma))
    with progress_bar("Reading") as progress:
        if opened.take and not opened.take.verdict:
            opened.take = recover(source, progress)
        index = (scored if closure else analysed)(opened, progress)
    if opened.take:
        opened.take.verdict = current_verdict(index)
    if as_json:
        typer.echo(json.dumps(index.report(), indent=2))
        return
    lines = [
        f"Sensor     {opened.file.size.width}x{opened.file.size.height}, {opened.file.encoding}",
        f"Events     {index.events:,}, of which {index.on_events:,} ON",
        f"Triggers   {index.triggers:,}",
    ]
    if index.events:
        lines.append(f"Time       {_seconds(index.first_t_us)} to {_seconds(index.last_t_us)}")
    if index.out_of_range:
        lines.append(f"Dropped    {index.out_of_range:,} events outside the sensor")
    if index.time_jumps:
        lines.append(f"Gaps       {index.time_jumps:,} jumps in the time words")
    if index.dropped_by_sensor or index.lost_after_sensor:
        lines.append(
            f"Lost       {index.dropped_by_sensor:,} events in the sensor, {index.lost_after_sensor:,} after it"
        )
    if opened.take:
        lines.append(f"Verdict    {opened.take.verdict or 'None: the take is still being recorded.'}")
    if opened.dataset:
        lines.append(f"Pictures   {len(opened.dataset.frame_times):,}")
    else:
        lines.append(f"Openings   {len(index.cycles) or 'none, so no keyframe'}")
    scores = [one.db for one in index.closures] if opened.dataset else [one.closure_db for one in index.cycle_verdicts]
    for cycle, db in zip(index.cycles, chain(scores, repeat(None)), strict=False):
        closes = "" if cycle.close_t_us is None else f", closes at {_seconds(cycle.close_t_us)}"
        closes += "" if db is None else f", closure {db:.1f} dB"
        lines.append(f"  opens at {_seconds(cycle.open_t_us)}, motion from {_seconds(cycle.motion_t_us)}{closes}")
    lines += (f"  commanded at {_seconds(t_us)}, but never came" for t_us in index.missed_openings)
    if verdicts := index.cycle_verdicts:
        lines.append(f"Cycles     {sum(verdict.good for verdict in verdicts)} good, of {len(verdicts)}")
        lines += (f"  {verdict}" for verdict in verdicts if not verdict.good)
    if in_brief := closure_summary(scores, "interval" if opened.dataset else "cycle"):
        lines.append(f"Closure    {in_brief}, by {CLOSURE_METHOD}")
    placed = {one for verdict in verdicts for one in verdict.damage}
    if elsewhere := [one for one in index.damage if one not in placed]:
        lines.append(f"Damage     Outside the whole cycles: {summary(elsewhere)}.")
    lines += (f"Note       {note}" for note in index.notes)
    typer.echo("\n".join(lines))


def _seconds(t_us: int | None) -> str:
    return f"{(t_us or 0) / 1e6:.6f} s"
