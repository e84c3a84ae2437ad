"""Reconstructs a recording."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from capture_app.analysis.keyframes.maker import Keyframe
from capture_app.analysis.recording_index import RecordingIndex
from capture_app.analysis.source_pipeline import items_without_keyframe, pipeline_for
from capture_app.common.progress import Progress
from capture_app.reconstruction.frame import Frame, keyframe_picture
from capture_app.reconstruction.frame_states import FrameStates
from capture_app.reconstruction.method import Method
from capture_app.reconstruction.output import open_output
from capture_app.reconstruction.render import frames_of
from capture_app.schema.damage import DamagedSpan
from capture_app.storage.damage_marks import merge_spans
from capture_app.storage.source import Source
from drivers.errors import UserError
from drivers.formats.events import EventPacket
from drivers.prefetch import prefetch, prefetch_map

NO_KEYFRAME = "It has no keyframe, so the frames are drawn from events alone, and whatever is still is missing."
_ITEMS_AHEAD = 16
_READING = 0.15  # Of the work.


def frames_without_keyframe(
    index: RecordingIndex, model: Method, fps: float, progress: Progress | None = None
) -> Iterator[Frame]:
    """The index must be finished. There are none if it has keyframes, or if the model cannot draw without them."""
    first_us, last_us = index.first_t_us, index.last_t_us
    if not (model.needs_keyframe or index.cycles or index.source.dataset or first_us is None or last_us is None):
        items = prefetch(items_without_keyframe(index.source, fps, first_us, last_us, progress), _ITEMS_AHEAD)
        yield from (result for result in frames_of(items, model, live=True) if isinstance(result, Frame))


class _ProgressMeter:
    """Reading runs a whole window ahead of writing, so progress counts both."""

    def __init__(self, source: Source, progress: Progress) -> None:
        self.frames = 0
        self.index = RecordingIndex(source)
        self._source, self._progress = source, progress
        self._read = self._written = 0.0
        self._unwritten: deque[tuple[int, float]] = deque()  # Times, each with the share of the file before it.

    def packets(self) -> Iterator[EventPacket]:
        for packet, place in self.index.read():
            self._read = self._source.file.progress(place)
            self._unwritten.append((packet.until_us, self._read))
            self._report()
            yield packet

    def wrote(self, frame: Frame) -> None:
        self.frames += 1
        while self._unwritten and self._unwritten[0][0] <= frame.t_us:
            self._written = self._unwritten.popleft()[1]
        self._report()

    def _report(self) -> None:
        self._progress(_READING * self._read + (1 - _READING) * self._written)


def reconstruct(
    source: Source,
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
    if hdr and source.dataset:
        raise UserError(f"The keyframes of {source.path} are 8-bit pictures. Leave --hdr out.")
    work = _ProgressMeter(source, progress or (lambda _: None))
    states = FrameStates(causal=live)
    items = states.watch(work.index.items(pipeline_for(source, fps, model.denoise), work.packets()))
    with open_output(out, source.size, fps, hdr) as output:

        def write(result: Frame | Keyframe) -> None:
            if isinstance(result, Keyframe):
                output.add_keyframe(keyframe_picture(result), result.light() if hdr else None)
            else:
                if not any(span.start_us <= result.t_us < span.end_us for span in leave_out):
                    output.add_frame(result)
                work.wrote(result)

        # The networks stay on this thread. A pass can take minutes, and only here can Ctrl-C break into it.
        deque(prefetch_map(write, frames_of(prefetch(items, _ITEMS_AHEAD), model, live)), 0)
        if not work.frames and not hdr:
            states = FrameStates(causal=True, keyed=False)
            deque(prefetch_map(write, frames_without_keyframe(work.index, model, fps, progress)), 0)
            source.file.notes += [NO_KEYFRAME] * bool(work.frames)
        if not work.frames:
            raise no_opening(source)
        on_damage(output.finish(states, damaged_spans(source, work.index, causal=live)))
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
