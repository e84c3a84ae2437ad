"""A recording as whole cycles: the keyframes on one scale, and the motion events between them."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from copy import copy

import numpy as np

from capture_app.analysis.cycle_selection import CycleSelection
from capture_app.analysis.keyframes.intensity import sample
from capture_app.analysis.keyframes.maker import Keyframe
from capture_app.analysis.motion_windows import events_in
from capture_app.analysis.pipeline import frame_times
from capture_app.analysis.recording_index import RecordingIndex
from capture_app.analysis.source_pipeline import pipeline_for
from capture_app.common.progress import Progress
from capture_app.reconstruction.frame import to_grey
from capture_app.reconstruction.method import Method
from capture_app.reconstruction.render import frames_of
from capture_app.reconstruction.spool import ArraySpool
from capture_app.schema.damage import CycleVerdict, DamagedSpan
from capture_app.schema.labels import Labels
from capture_app.storage.source import Source
from drivers.errors import UserError
from drivers.formats.events import Events
from drivers.formats.roi import Roi

GAMMA = 2.2
_MARGIN_US = 10_000  # Events are not quite in order.
_TRIM_FPS = 30  # The steps by which the reconstruction reaches a trimmed end.


class CycleReader:
    """Reads the recording once when it is made, and again for the events. Close it when done.

    Cycles and keyframes keep their numbers in the recording, whichever are left out.
    """

    def __init__(
        self, source: Source, model: Method, labels: Labels, progress: Progress, include_bad: bool = False
    ) -> None:
        if source.dataset:
            raise UserError(f"{source.path} has no iris cycles to export. Give a take, or a .raw or .dat file.")
        self.source, self.markers, self._progress = source, labels.markers, progress
        self._read_again = 0.0
        self._lights, whites = ArraySpool(), []
        self._trimmed_ends: dict[int, int] = {}  # By time, the place among the lights.
        try:
            recording = RecordingIndex(source)
            for item in recording.items(
                pipeline_for(source, 0.01, model.denoise), recording.packets(lambda share: progress(share / 2))
            ):
                if isinstance(item, Keyframe):
                    self._lights.append([light := item.light(), item.light(denoised=False)])
                    whites.append(np.quantile(sample(light), 0.997))
            self.cycles, self.verdicts = recording.cycles, recording.cycle_verdicts
            self.triggers, self.openings, self._index = recording.trigger_edges, recording.openings, recording
            if len(self.cycles) < 2:
                raise UserError(f"{source.path} holds no whole cycle, from one opening to the next.")
            self.selection = CycleSelection(labels, self.cycles, self.verdicts)
            self.spans = self.selection.spans
            usable = [verdict.index for verdict in self.verdicts if verdict.good or include_bad]
            self.kept = [index for index in usable if index not in self.selection.rejected]
            self.left_out = [] if include_bad else [verdict for verdict in self.verdicts if not verdict.good]
            if not self.kept:
                raise all_rejected(source) if usable else no_good_cycle(source, self.left_out)
            self._reconstruct_trimmed_ends(model, len(whites))
        except BaseException:
            self.close()
            raise
        # Labels have no say in the scale, so that rejecting one cycle changes no other.
        self._white = np.float32(max(whites[index + end] for index in usable for end in (0, 1)))

    def _reconstruct_trimmed_ends(self, model: Method, place: int) -> None:
        """A keyframe no longer fits the events of a trimmed end, so the full reconstruction stands in for it."""
        ends, times = set[int](), set[int]()
        for index in self.kept:
            if any(trimmed := self.selection.trimmed(index)):
                ends.update(t_us for t_us, cut in zip(self.spans[index], trimmed, strict=True) if cut)
                times.update(frame_times(_TRIM_FPS, *self.selection.windows[index]))
        if not ends:
            return
        (source := copy(self.source)).set_frame_times(sorted(ends | times))
        items = pipeline_for(source, _TRIM_FPS, model.denoise).run(source.packets(lambda _: self._progress(0.5)))
        keyframes: deque[Keyframe] = deque(maxlen=2)  # A window's frames follow its second keyframe.
        for result in frames_of(items, model, live=False):
            if isinstance(result, Keyframe):
                keyframes.append(result)
            elif result.t_us in ends:
                first, shown = keyframes[0], (np.arange(256) / 255) ** (1 / model.gamma)
                light = np.exp(np.interp(shown, first.tone.values, first.tone.log_intensity) + first.offset)
                self._lights.append([light.astype(np.float32)[result.picture]] * 2)
                self._trimmed_ends[result.t_us] = place + len(self._trimmed_ends)
                if len(self._trimmed_ends) == len(ends):
                    return

    def damaged_spans(self, indices: Iterable[int]) -> list[DamagedSpan]:
        """From keyframe to keyframe, for the bad ones among these cycles."""
        return [
            DamagedSpan(
                start_us=self.spans[bad.index][0], end_us=bad.end_us, reason=f"cycle {bad.index}, {bad.reasons}"
            )
            for bad in (self.verdicts[index] for index in indices)
            if not bad.good
        ]

    def end_time(self, index: int, end: int) -> int:
        """Of the picture before (0) or after (1) a cycle's events."""
        return self.spans[index][end] if self.selection.trimmed(index)[end] else self.cycles[index + end].motion_t_us

    def picture(self, index: int, end: int, denoised: bool = True) -> np.ndarray:
        place = self._trimmed_ends[self.spans[index][end]] if self.selection.trimmed(index)[end] else index + end
        return to_grey(self._lights[place][not denoised] / self._white, 1 / GAMMA)

    def events(self, spans: Sequence[tuple[int, int]], crop: Roi | None = None) -> Iterator[tuple[int, Events]]:
        start = self._index.bookmark_before(spans[0][0] - _MARGIN_US)
        packets = (packet for packet, _ in self.source.read(self._advance, start))
        return events_in(map(crop.crop, packets) if crop and crop.size != self.source.size else packets, spans)

    def _advance(self, share: float) -> None:
        self._read_again = max(self._read_again, share)
        self._progress(0.5 + self._read_again / 2)

    def close(self) -> None:
        self._lights.close()


def all_rejected(source: Source) -> UserError:
    return UserError(f"Every good cycle of {source.path} is rejected. To export it anyway, add --include-rejected.")


def no_good_cycle(source: Source, bad: Sequence[CycleVerdict]) -> UserError:
    first = f" {bad[0]}" if bad else ""
    return UserError(f"{source.path} holds no good cycle.{first} To export it all the same, add --include-bad-cycles.")
