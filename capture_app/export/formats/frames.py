"""A reconstruction, as a folder of pictures."""

from collections.abc import Sequence
from functools import partial

from capture_app.analysis.frame_times import request_frames, unmet_requests
from capture_app.analysis.recording_index import RecordingIndex
from capture_app.common.wording import counted
from capture_app.export.cycle_reader import ANALYSING
from capture_app.export.formats.request import Request
from capture_app.reconstruction.offline import reconstruct
from capture_app.reconstruction.output import FOLDER_PATTERNS, TIMESTAMPS
from capture_app.schema.damage import DamagedSpan
from capture_app.schema.outcome import Outcome
from drivers.errors import UserError, needs_torch

PATTERNS = FOLDER_PATTERNS


def write(request: Request) -> Outcome:
    return render(request, Outcome())


def render(request: Request, outcome: Outcome, leave_out: Sequence[DamagedSpan] = ()) -> Outcome:
    """Into a folder or a video. Adds to `outcome`."""
    options, source, path = request.options, request.source, request.path
    requested = []
    if options.at:
        index = partial(RecordingIndex.of, source) if options.mode == "fit" else lambda: request.analysis
        requested = request_frames(index, options.at, options.edge, options.channel)
    if options.mode == "fit":
        count = _fit(request, outcome)
    else:
        request.announce(request.method.provider_note)
        count = reconstruct(
            request.analysis,
            path,
            request.method,
            options.fps,
            options.mode == "live",
            lambda share: request.progress(ANALYSING + (1 - ANALYSING) * share),
            options.hdr,
            leave_out,
            outcome.damaged.extend,
        )
        outcome.notes += map(str, request.analysis.passed_over)
    outcome.summary, outcome.frames = counted(count, "frame"), count
    if requested:
        stamps = (path / TIMESTAMPS).read_text().split() if path.is_dir() else []
        outcome.notes += unmet_requests(requested, count, int(stamps[0]) if stamps else None)
    return outcome


def _fit(request: Request, outcome: Outcome) -> int:
    options, source, path = request.options, request.source, request.path
    if options.hdr:
        raise UserError("--mode fit writes no HDR keyframes. Leave --hdr out.")
    with needs_torch("The fit"):
        from models.fit.reconstruct import reconstruct_by_fit

    count, report = reconstruct_by_fit(
        source, path, options.fps, options.exposure, options.bayer, request.progress, outcome.damaged.extend
    )
    request.announce(
        "Thresholds: ON {on_threshold:.3f}, OFF {off_threshold:.3f}. Residual: {residual:.3f}.".format(**report)
        if report["sampled_events"]
        else "Nothing moves between two keyframes, so the thresholds could not be fitted."
    )
    return count
