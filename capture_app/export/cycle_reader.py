"""A recording as whole cycles: the keyframes on one scale, and the motion events between them."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, pairwise
from operator import itemgetter

import numpy as np

from capture_app.analysis.analyser import Analysis
from capture_app.analysis.cycle_selection import CycleSelection
from capture_app.analysis.pipeline import frame_times
from capture_app.common.progress import Progress
from capture_app.reconstruction.frame import Frame, to_grey
from capture_app.reconstruction.method import Method
from capture_app.reconstruction.render import frames_of
from capture_app.schema.damage import CycleVerdict, DamagedSpan
from capture_app.schema.labels import Labels
from capture_app.storage.source import Source
from drivers.errors import UserError
from drivers.formats.events import Events
from drivers.formats.roi import Roi

GAMMA = 2.2
_TRIM_FPS = 30  # Some methods reach a trimmed end only frame by frame.
ANALYSING = 0.3  # Of the work.


class CycleReader:
    """Cycles and keyframes keep their numbers in the recording, whichever are left out."""

    def __init__(
        self, source: Source, model: Method, labels: Labels, progress: Progress, include_bad: bool = False
    ) -> None:
        if source.dataset:
            raise UserError(f"{source.path} has no iris cycles to export. Give a take, or a .raw or .dat file.")
        self.source, self.markers, self._model, self._progress = source, labels.markers, model, progress
        self.analysis = analysis = Analysis(source, model).made(lambda share: progress(ANALYSING * share))
        self.cycles, self.verdicts = analysis.cycles, analysis.cycle_verdicts
        self.triggers, self.openings = analysis.trigger_edges, analysis.openings
        if len(self.cycles) < 2:
            raise UserError(f"{source.path} holds no whole cycle, from one opening to the next.")
        self.selection = CycleSelection(labels, self.cycles, self.verdicts)
        self.spans = self.selection.spans
        usable = [verdict.index for verdict in self.verdicts if verdict.good or include_bad]
        self.kept = [index for index in usable if index not in self.selection.rejected]
        self.left_out = [] if include_bad else [verdict for verdict in self.verdicts if not verdict.good]
        if not self.kept:
            raise all_rejected(source) if usable else no_good_cycle(source, self.left_out)
        # Labels have no say in the scale, so that rejecting one cycle changes no other.
        self._white = np.float32(max(analysis.whites[index + end] for index in usable for end in (0, 1)))
        self._trimmed_ends: dict[int, np.ndarray] = {}  # Of one cycle, by time.

    def _reconstructed_light(self, index: int, t_us: int) -> np.ndarray:
        """A keyframe no longer fits the events of a trimmed end, so the full reconstruction stands in for it."""
        if t_us not in self._trimmed_ends:
            ends, first = self.spans[index], self.analysis.keyframe(index)
            times = sorted({*ends, *frame_times(_TRIM_FPS, *self.selection.windows[index])})
            results = frames_of(self.analysis.items(times, range(index, index + 1)), self._model, live=False)
            light = np.exp(first.tone.inverse((np.arange(256) / 255) ** (1 / self._model.gamma)) + first.offset)
            frames = (result for result in results if isinstance(result, Frame))
            self._trimmed_ends = {frame.t_us: light[frame.picture] for frame in frames if frame.t_us in ends}
        return self._trimmed_ends[t_us]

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
        if self.selection.trimmed(index)[end]:
            light = self._reconstructed_light(index, self.spans[index][end])
        else:
            light = self.analysis.keyframe(index + end).light(denoised)
        return to_grey(light / self._white, 1 / GAMMA)

    def events(self, spans: Sequence[tuple[int, int]], crop: Roi | None = None) -> Iterator[tuple[int, Events]]:
        whole_us = self.cycles[0].motion_t_us, self.cycles[-1].motion_t_us
        for number, events in self.analysis.events_in(spans):
            yield number, crop.crop_events(events) if crop and crop.size != self.source.size else events
            reached_us = events.t[-1] if len(events) else spans[number][0]
            self._progress(float(np.interp(reached_us, whole_us, (ANALYSING, 1))))

    def events_between(self, edges: Sequence[int], crop: Roi | None) -> Iterator[list[Events]]:
        """From each edge to the next, in parts."""
        groups = groupby(self.events(list(pairwise(edges)), crop), itemgetter(0))
        return ([events for _, events in group] for _, group in groups)


def all_rejected(source: Source) -> UserError:
    return UserError(f"Every good cycle of {source.path} is rejected. To export it anyway, add --include-rejected.")


def no_good_cycle(source: Source, bad: Sequence[CycleVerdict]) -> UserError:
    first = f" {bad[0]}" if bad else ""
    return UserError(f"{source.path} holds no good cycle.{first} To export it all the same, add --include-bad-cycles.")
