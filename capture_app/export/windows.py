"""A recording as whole cycles: the keyframes on one scale, and the motion events between them."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import pairwise

import numpy as np

from capture_app.keyframes.levels import sample
from capture_app.keyframes.maker import Denoiser, Keyframe
from capture_app.reconstruction.live import to_grey
from capture_app.reconstruction.spool import Spool
from capture_app.sources import Progress, Source
from drivers.errors import UserError
from drivers.events.batch import TRIGGER, Batch, Events
from drivers.events.order import put_in_order

GAMMA = 2.2


class Windows:
    """Reads the recording once when it is made, and again for the events. Close it when done."""

    def __init__(self, source: Source, denoise: Denoiser, progress: Progress) -> None:
        if source.footage:
            raise UserError(f"{source.path} has no iris cycles to export. Give a take, or a .raw or .dat file.")
        self.source, self._progress = source, progress
        self.triggers = np.empty(0, TRIGGER)
        self._lights, whites = Spool(), []
        try:
            pipeline = source.pipeline(0.01, denoise)
            for item in pipeline.run(source.batches(lambda share: progress(share / 2))):
                if isinstance(item, Keyframe):
                    self._lights.append([light := item.light(), item.light(denoised=False)])
                    whites.append(np.quantile(sample(light), 0.997))
            self.cycles = pipeline.segmenter.cycles
            if len(self.cycles) < 2:
                raise UserError(f"{source.path} holds no whole cycle, from one opening to the next.")
        except BaseException:
            self.close()
            raise
        self._white = np.float32(max(whites))
        self.spans = [(one.motion_t_us, one.close_t_us or later.open_t_us) for one, later in pairwise(self.cycles)]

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
