"""Reconstructs a recording."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path

from capture_app.keyframes.maker import Keyframe
from capture_app.pipeline import Item
from capture_app.reconstruction.cleaning import clean_keyframe
from capture_app.reconstruction.frame_states import FrameStates
from capture_app.reconstruction.full import Full
from capture_app.reconstruction.live import Frame, Live, keyframe_picture
from capture_app.reconstruction.output import open_output
from capture_app.reconstruction.runtime import Model
from capture_app.sources import Progress, Source
from capture_app.storage.damage_marks import DamagedSpan, exported_marks, merge_spans
from capture_app.survey import Survey
from drivers.ahead import ahead, map_ahead
from drivers.errors import UserError
from drivers.events.batch import Batch

_ITEMS_AHEAD = 16
_READING = 0.15  # Of the work.


def frames_of(items: Iterable[Item], model: Model, live: bool) -> Iterator[Frame | Keyframe]:
    """Yields the frames in order, and each keyframe as it is used."""
    with closing(Live(model) if live else Full(model)) as mode:
        for item in items:
            if isinstance(item, Keyframe):
                yield (item := item if live else clean_keyframe(model, item))
            yield from mode.feed(item)
        yield from mode.finish()


class _Work:
    """Reading runs a whole window ahead of writing, so progress counts both."""

    def __init__(self, source: Source, progress: Progress) -> None:
        self.frames = 0
        self.survey = Survey(source)
        self._source, self._progress = source, progress
        self._read = self._written = 0.0
        self._unwritten: deque[tuple[int, float]] = deque()  # Times, each with the share of the file before it.

    def batches(self) -> Iterator[Batch]:
        for batch, place in self.survey.read():
            self._read = self._source.file.progress(place)
            self._unwritten.append((batch.until_us, self._read))
            self._report()
            yield batch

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
    model: Model,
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
    if hdr and source.footage:
        raise UserError(f"The keyframes of {source.path} are 8-bit pictures. Leave --hdr out.")
    work = _Work(source, progress or (lambda _: None))
    states = FrameStates(causal=live)
    items = states.watch(work.survey.items(source.pipeline(fps, model.denoise), work.batches()))
    with open_output(out, source.size, fps, hdr) as output:

        def write(result: Frame | Keyframe) -> None:
            if isinstance(result, Keyframe):
                output.add_keyframe(keyframe_picture(result), result.light() if hdr else None)
            else:
                if not any(span.start_us <= result.t_us < span.end_us for span in leave_out):
                    output.add_frame(result)
                work.wrote(result)

        # The networks stay on this thread. A pass can take minutes, and only here can Ctrl-C break into it.
        deque(map_ahead(write, frames_of(ahead(items, _ITEMS_AHEAD), model, live)), 0)
        if not work.frames:
            raise no_opening(source)
        on_damage(output.finish(states, damaged_spans(source, work.survey, causal=live)))
    return len(output.times)


def damaged_spans(source: Source, survey: Survey, causal: bool = False) -> list[DamagedSpan]:
    """The survey must be finished."""
    return merge_spans(survey.affected_spans(causal)) + (exported_marks(source.path) if source.footage else [])


def no_opening(source: Source) -> UserError:
    if source.requested_times:
        return UserError(f"No keyframe of {source.path} comes before any of the times. `info` lists its openings.")
    return UserError(
        f"{source.path} holds no iris opening, so there is no keyframe to reconstruct from. "
        "Record with the iris cycling; `gui` shows this file's events."
    )
