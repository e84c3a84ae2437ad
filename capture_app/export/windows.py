"""A recording as whole cycles: the keyframes on one scale, and the motion events between them."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

import numpy as np

from capture_app.keyframes.levels import sample
from capture_app.keyframes.maker import Denoiser, Keyframe
from capture_app.reconstruction.live import to_grey
from capture_app.reconstruction.spool import Spool
from capture_app.sources import Progress, Source
from capture_app.storage.damage_marks import DamagedSpan
from capture_app.survey import Survey
from capture_app.takes.damage import CycleVerdict
from drivers.errors import UserError
from drivers.events.batch import TRIGGER, Batch, Events
from drivers.events.order import put_in_order

GAMMA = 2.2


class Windows:
    """Reads the recording once when it is made, and again for the events. Close it when done.

    Cycles and keyframes keep their numbers in the recording, whichever are left out.
    """

    def __init__(self, source: Source, denoise: Denoiser, progress: Progress, include_bad: bool = False) -> None:
        if source.footage:
            raise UserError(f"{source.path} has no iris cycles to export. Give a take, or a .raw or .dat file.")
        self.source, self._progress = source, progress
        self.triggers = np.empty(0, TRIGGER)
        self._lights, whites = Spool(), []
        try:
            survey = Survey(source)
            for item in survey.items(source.pipeline(0.01, denoise), survey.batches(lambda share: progress(share / 2))):
                if isinstance(item, Keyframe):
                    self._lights.append([light := item.light(), item.light(denoised=False)])
                    whites.append(np.quantile(sample(light), 0.997))
            self.cycles, self.verdicts = survey.cycles, survey.cycle_verdicts
            if len(self.cycles) < 2:
                raise UserError(f"{source.path} holds no whole cycle, from one opening to the next.")
            self.kept = [verdict.index for verdict in self.verdicts if verdict.good or include_bad]
            self.left_out = [] if include_bad else [verdict for verdict in self.verdicts if not verdict.good]
            if not self.kept:
                raise no_good_cycle(source, self.left_out)
        except BaseException:
            self.close()
            raise
        self.keyframes = sorted({index + end for index in self.kept for end in (0, 1)})
        self._white = np.float32(max(whites[index] for index in self.keyframes))
        self.spans = [(one.motion_t_us, one.close_t_us or later.open_t_us) for one, later in pairwise(self.cycles)]

    def damaged_spans(self, indices: Iterable[int]) -> list[DamagedSpan]:
        """From keyframe to keyframe, for the bad ones among these cycles."""
        return [
            DamagedSpan(
                start_us=self.spans[bad.index][0], end_us=bad.end_us, reason=f"cycle {bad.index}, {bad.reasons}"
            )
            for bad in (self.verdicts[index] for index in indices)
            if not bad.good
        ]

    def picture(self, index: int, denoised: bool = True) -> np.ndarray:
        return to_grey(self._lights[index][not denoised] / self._white, 1 / GAMMA)

    def events(self, spans: Iterable[tuple[int, int]]) -> Iterator[tuple[int, Events]]:
        """Also collects the `triggers`."""

        def batches() -> Iterator[Batch]:
            for batch in self.source.batches(lambda share: self._progress(0.5 + share / 2)):
                if len(batch.triggers):
                    self.triggers = np.concatenate([self.triggers, batch.triggers])
                yield batch

        yield from events_in(reading := batches(), spans)
        deque(reading, 0)

    def close(self) -> None:
        self._lights.close()


def no_good_cycle(source: Source, bad: Sequence[CycleVerdict]) -> UserError:
    first = f" {bad[0]}" if bad else ""
    return UserError(f"{source.path} holds no good cycle.{first} To export it all the same, add --include-bad-cycles.")


def events_in(batches: Iterator[Batch], spans: Iterable[tuple[int, int]]) -> Iterator[tuple[int, Events]]:
    """Yields the events of each span in parts, at least one, with the span's number. Spans exclude their ends."""
    rest, clock_us = Events.allocate(), 0
    for number, (start_us, end_us) in enumerate(spans):
        while True:
            inside, rest = rest.split(start_us)[1].split(end_us)
            yield number, inside
            if len(rest) or not (batch := next(batches, None)):
                break
            rest = batch.events
            clock_us = max(put_in_order(rest.t, clock_us), batch.until_us)
