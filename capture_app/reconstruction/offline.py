"""Reconstructs a recording."""

from bisect import bisect_right
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from pathlib import Path

from capture_app.analysis.analyser import Analysis
from capture_app.analysis.keyframes.maker import Keyframe
from capture_app.analysis.recording_index import RecordingIndex
from capture_app.analysis.source_pipeline import items_without_keyframe
from capture_app.common.progress import Progress
from capture_app.reconstruction.frame import Frame, keyframe_picture
from capture_app.reconstruction.frame_states import FrameStates
from capture_app.reconstruction.method import Method
from capture_app.reconstruction.output import open_output
from capture_app.reconstruction.parallel import rendered
from capture_app.reconstruction.render import frames_of
from capture_app.schema.damage import DamagedSpan
from capture_app.storage.damage_marks import merge_spans
from capture_app.storage.source import Source
from drivers.errors import UserError
from drivers.prefetch import prefetch, prefetch_map

NO_KEYFRAME = "It has no keyframe, so the frames are drawn from events alone, and whatever is still is missing."
_ITEMS_AHEAD = 16


def frames_without_keyframe(
    index: RecordingIndex, model: Method, fps: float, progress: Progress | None = None
) -> Generator[Frame, None, None]:
    """The index must be finished. There are none if it has keyframes, or if the model cannot draw without them."""
    first_us, last_us = index.first_t_us, index.last_t_us
    if not (model.needs_keyframe or index.cycles or index.source.dataset or first_us is None or last_us is None):
        items = prefetch(items_without_keyframe(index.source, fps, first_us, last_us, progress), _ITEMS_AHEAD)
        yield from (result for result in frames_of(items, model, live=True) if isinstance(result, Frame))


def reconstruct(
    recording: Source | Analysis,
    out: Path,
    model: Method,
    fps: float = 30,
    live: bool = False,
    progress: Progress | None = None,
    hdr: bool = False,
    leave_out: Sequence[DamagedSpan] = (),
    on_damage: Callable[[list[DamagedSpan]], None] = lambda _: None,
) -> int:
    """Writes straight to `out`, so give it a draft. Returns the number of frames, which start at the first keyframe.

    `on_damage` gets the spans of the written frames that rest on damaged data.
    """
    analysis = Analysis(recording, model).made() if isinstance(recording, Source) else recording
    source, times = analysis.source, analysis.frame_times(fps)
    if hdr and source.dataset:
        raise UserError(f"The keyframes of {source.path} are 8-bit pictures. Leave --hdr out.")
    if progress:
        progress(0)
    states = FrameStates(causal=live or not times, keyed=bool(times))
    if hdr and not times:
        raise no_opening(source)
    results: Generator[Frame | Keyframe, None, None]
    if times:
        results = rendered(analysis, times, model, live, states.watch)
    else:
        results = frames_without_keyframe(analysis, model, fps, progress)
    with open_output(out, source.size, fps, hdr) as output, closing(results):

        def write(result: Frame | Keyframe) -> int | None:
            if isinstance(result, Keyframe):
                output.add_keyframe(keyframe_picture(result), result.light() if hdr else None)
            elif not any(span.start_us <= result.t_us < span.end_us for span in leave_out):
                output.add_frame(result)
            return result.t_us if isinstance(result, Frame) else None

        for t_us in prefetch_map(write, results):
            if progress and times and t_us:
                progress(bisect_right(times, t_us) / len(times))
        if not (times or output.times):
            raise no_opening(source)
        source.file.notes += [NO_KEYFRAME] * (not times)
        on_damage(output.finish(states, damaged_spans(source, analysis, causal=live)))
    return len(output.times)


def damaged_spans(source: Source, index: RecordingIndex, causal: bool = False) -> list[DamagedSpan]:
    """The index must be finished."""
    return merge_spans(index.affected_spans(causal))


def no_opening(source: Source) -> UserError:
    if source.requested_times:
        return UserError(f"No keyframe of {source.path} comes before any of the times. `info` lists its openings.")
    return UserError(
        f"{source.path} holds no iris opening, so there is no keyframe to reconstruct from. "
        "Record with the iris cycling; `gui` shows this file's events."
    )
