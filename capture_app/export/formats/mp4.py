"""A reconstruction, as a video. Its picture cuts across bad and rejected cycles, and its comment holds the warnings."""

from capture_app.analysis.cycle_selection import CycleSelection
from capture_app.export.cycle_reader import all_rejected, no_good_cycle
from capture_app.export.formats.frames import render
from capture_app.export.formats.request import Request
from capture_app.reconstruction.offline import damaged_spans, no_opening
from capture_app.reconstruction.video import add_video_comment
from capture_app.schema.damage import DamagedSpan
from capture_app.schema.outcome import Outcome


def write(request: Request) -> Outcome:
    options, source, outcome = request.options, request.source, Outcome(faults=request.source.faults)
    cuts = (request.labels.cycles or not options.include_bad_cycles) and options.mode != "fit" and not source.dataset
    if not render(request, outcome, _cuts(request, outcome) if cuts else []).frames:
        raise no_good_cycle(source, outcome.left_out)
    if outcome.warnings:
        add_video_comment(request.path, "\n".join(outcome.warnings))
    return outcome


def _cuts(request: Request, outcome: Outcome) -> list[DamagedSpan]:
    """Names them in `outcome`."""
    source, include_bad = request.source, request.options.include_bad_cycles
    index = request.analysis
    if not (index.cycles or include_bad):
        raise no_opening(source)
    bad = outcome.left_out = [verdict for verdict in index.cycle_verdicts if not (verdict.good or include_bad)]
    if bad and len(bad) == len(index.cycle_verdicts):
        raise no_good_cycle(source, bad)
    selection = CycleSelection(request.labels, index.cycles, index.cycle_verdicts)
    gone = {*selection.rejected, *(cycle.index for cycle in bad)}
    if gone and len(gone) == len(selection.spans):
        raise all_rejected(source)
    outcome.notes = selection.notes
    return [
        span
        for span in damaged_spans(source, index, request.options.mode == "live")
        if any(span.start_us < cycle.end_us and cycle.start_us < span.end_us for cycle in bad)
    ] + [DamagedSpan(start_us=start, end_us=end, reason="rejected") for start, end in selection.excluded_spans()]
