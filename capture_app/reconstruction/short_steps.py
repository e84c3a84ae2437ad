"""Optical flow follows the scene only in short steps, so at a low frame rate there are frames that no one sees."""

from collections.abc import Iterable, Iterator

from capture_app.analysis.keyframes.maker import Keyframe
from capture_app.analysis.pipeline import FrameRequest, PipelineItem
from capture_app.analysis.segmentation.segmenter import Phase
from drivers.formats.events import Events

_STEP_US, _MAX_STEP_US = 40_000, 70_000


class ShortSteps:
    """Adds requests wherever events would go on for over `max_step_us` without one, and their times to `added`."""

    def __init__(self, step_us: int = _STEP_US, max_step_us: int = _MAX_STEP_US, added: set[int] | None = None) -> None:
        self._step_us, self._max_step_us, self._added = step_us, max_step_us, added
        self._waiting: list[Events] = []
        self._last_us: int | None = None

    def feed(self, item: PipelineItem) -> Iterator[PipelineItem]:
        if not isinstance(item, Events):
            yield from self.flush()
            yield item
            self._last_us = item.t_us if isinstance(item, Keyframe) or self._last_us is not None else None
            return
        if self._last_us is None:
            yield item
            return
        self._waiting.append(item)
        while len(item) and item.t[-1] > self._last_us + self._max_step_us:
            first_us = next(int(events.t[0]) for events in self._waiting if len(events))
            quiet_steps = (first_us - self._last_us - self._max_step_us + self._step_us) // self._step_us
            self._last_us += self._step_us * max(quiet_steps, 1)
            parts = [events.split(self._last_us) for events in self._waiting]
            self._waiting = [later for _, later in parts if len(later)]
            if self._added is not None:
                self._added.add(self._last_us)
            yield from (earlier for earlier, _ in parts if len(earlier))
            yield FrameRequest(self._last_us, Phase.MOTION)

    def flush(self) -> list[Events]:
        waiting, self._waiting = self._waiting, []
        return waiting


def in_short_steps(items: Iterable[PipelineItem], added: set[int]) -> Iterator[PipelineItem]:
    steps = ShortSteps(added=added)
    for item in items:
        yield from steps.feed(item)
    yield from steps.flush()
