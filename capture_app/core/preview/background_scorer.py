"""Closure scores on a thread of their own, so that no frame waits for them."""

from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor

from capture_app.analysis.keyframes.maker import Keyframe
from capture_app.analysis.pipeline import PipelineItem
from capture_app.quality.scoring import ClosureScorer
from capture_app.schema.scores import Closure
from drivers.formats.events import Events

_MAX_WAITING_EVENTS = 3_000_000


class BackgroundScorer:
    def __init__(self) -> None:
        self._scorer, self._thread = ClosureScorer(), ThreadPoolExecutor(1, "closure")
        self._batch: list[PipelineItem] = []
        self._waiting: deque[tuple[Future[Closure | None], int]] = deque()  # Each with its number of events.
        self._given_up = False

    def add(self, item: PipelineItem, wait: bool) -> None:
        """If scoring falls behind, this hold gets no score, unless the caller can `wait`."""
        if not self._given_up:
            self._batch.append(item)
        if isinstance(item, Events) or not self._batch:
            return
        self._submit(wait)
        if self._behind:
            self.interrupt()

    def conclude(self, keyframe: Keyframe) -> Future[Closure | None]:
        """Returns the closure of the hold before it."""
        self._given_up = False
        self._batch.append(keyframe)
        return self._submit()

    def interrupt(self) -> None:
        if not self._given_up:
            self._batch, self._given_up = [], True
            self._thread.submit(self._scorer.interrupt)

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)

    @property
    def _behind(self) -> bool:
        return sum(events for _, events in self._waiting) > _MAX_WAITING_EVENTS

    def _submit(self, wait: bool = False) -> Future[Closure | None]:
        batch, self._batch = self._batch, []
        score = self._thread.submit(lambda: [self._scorer.feed(item) for item in batch][-1])
        self._waiting.append((score, sum(len(item) for item in batch if isinstance(item, Events))))
        while self._waiting and (self._waiting[0][0].done() or (wait and self._behind)):
            self._waiting.popleft()[0].result()
        return score
