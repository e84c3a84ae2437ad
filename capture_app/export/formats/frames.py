"""A reconstruction, as a folder of pictures."""

from collections.abc import Sequence

from capture_app.analysis.frame_times import request_frames, unmet_requests
from capture_app.common.progress import Progress
from capture_app.export.formats.request import Request, counted
from capture_app.reconstruction.method import load_method
from capture_app.reconstruction.offline import reconstruct
from capture_app.reconstruction.output import FOLDER_PATTERNS, TIMESTAMPS
from capture_app.schema.damage import DamagedSpan
from capture_app.schema.outcome import Outcome
from drivers.errors import UserError, needs_torch

PATTERNS = FOLDER_PATTERNS


def write(request: Request) -> Outcome:
    return render(request, Outcome(), request.progress)


def render(request: Request, outcome: Outcome, progress: Progress, leave_out: Sequence[DamagedSpan] = ()) -> Outcome:
    """Into a folder or a video. Adds to `outcome`."""
    options, source, path = request.options, request.source, request.path
    requested = request_frames(source, options.at, options.edge, options.channel) if options.at else []
    if options.mode == "fit":
        count = _fit(request, outcome)
    else:
        request.announce((model := load_method(options.model, request.threads, offline=True)).provider_note)
        live, on_damage = options.mode == "live", outcome.damaged.extend
        count = reconstruct(source, path, model, options.fps, live, progress, options.hdr, leave_out, on_damage)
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
