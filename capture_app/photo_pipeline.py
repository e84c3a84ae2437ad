"""The pipeline for recordings whose keyframes are pictures."""

from collections.abc import Iterable, Iterator
from heapq import merge
from itertools import islice
from typing import NamedTuple

import numpy as np

from capture_app.keyframes.photos import PhotoKeyframes
from capture_app.keyframes.tally import Tally
from capture_app.phases.segmenter import Phase
from capture_app.pipeline import BasePipeline, Instant, Item
from drivers.events.batch import Batch, Events, Size


class Photo(NamedTuple):
    t_us: int
    picture: np.ndarray


class Closing(NamedTuple):
    """Events count for nothing from here to the next photo."""

    t_us: int


class PhotoPipeline(BasePipeline):
    def __init__(
        self, size: Size, gamma: float, marks: Iterable[Photo | Closing], instants: Iterable[int], history: float = 0.0
    ) -> None:
        """An instant at a photo's own time belongs to the window that the photo ends, if there is one."""
        super().__init__(size, history)
        self._maker, self._motion = PhotoKeyframes(gamma), Tally(size)
        frames = (Instant(t_us, Phase.MOTION) for t_us in instants)
        marks = iter(marks)
        self._marks: Iterator[Instant | Photo | Closing] = merge(
            list(islice(marks, 1)), frames, marks, key=lambda mark: mark.t_us
        )
        self._next = next(self._marks, None)
        self._blind_since_us: int | None = -1

    def feed(self, batch: Batch) -> Iterator[Item]:
        self.segmenter.feed(batch)  # For the rates, and to put the times in order.
        events = batch.events
        while self._next and self._next.t_us <= batch.until_us:
            earlier, events = events.split(self._next.t_us)
            yield from self._route(earlier)
            yield from self._pass_mark()
        yield from self._route(events)

    def finish(self) -> Iterator[Item]:
        while self._next:
            yield from self._pass_mark()

    def _route(self, events: Events) -> Iterator[Events]:
        if len(events) and self._blind_since_us is None:
            self._motion.add(events)
            yield events

    def _pass_mark(self) -> Iterator[Item]:
        mark, self._next = self._next, next(self._marks, None)
        if isinstance(mark, Closing):
            self._blind_since_us = mark.t_us
        elif isinstance(mark, Photo):
            blind_since_us = mark.t_us if self._blind_since_us is None else self._blind_since_us
            motion, self._motion, self._blind_since_us = self._motion, Tally(self._size), None
            yield self._maker.make(mark.picture, motion, mark.t_us, blind_since_us)
        elif mark:
            phase = Phase.MOTION if self._blind_since_us is None else Phase.CLOSING
            yield Instant(mark.t_us, phase, self._maker.learner.watch(self._motion, mark.t_us))
