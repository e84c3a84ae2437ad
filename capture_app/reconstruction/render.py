"""Turns the pipeline's items into frames. A hold's frames rest on its own items and the next keyframe."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing

import numpy as np

from capture_app.analysis.keyframes.maker import Keyframe
from capture_app.analysis.pipeline import FrameRequest, PipelineItem
from capture_app.analysis.segmentation.segmenter import Phase
from capture_app.reconstruction.frame import Frame, LivePass
from capture_app.reconstruction.hold import ENDLESS_US, Hold
from capture_app.reconstruction.method import Method
from drivers.formats.events import Events


class LiveRenderer:
    """The picture from the past alone. It is held from the first sign of a closing until the next keyframe."""

    def __init__(self, method: Method) -> None:
        self._method = method
        self._pass: LivePass | None = None
        self._held: np.ndarray | None = None

    def feed(self, item: PipelineItem) -> Frame | None:
        """Answers each FrameRequest after the first keyframe. Leaving one out loses no event."""
        if isinstance(item, Keyframe):
            self._pass = self._held = None  # So that the next one can have its memory.
            self._pass = self._method.live(item)
        elif self._pass and isinstance(item, Events) and len(item):
            self._held = None
            self._pass.add(item)
            self._pass.advance(int(item.t[-1]))
        elif self._pass and isinstance(item, FrameRequest):
            if item.phase is Phase.MOTION:
                self._held = None
                self._pass.advance(item.t_us)
                return Frame(item.t_us, self._pass.picture(item.t_us))
            self._held = self._pass.held() if self._held is None else self._held
            return Frame(item.t_us, self._held)
        return None


def frames_of(
    items: Iterable[PipelineItem], method: Method, live: bool, heed: Callable[[], None] = lambda: None
) -> Generator[Frame | Keyframe, None, None]:
    """Yields the frames in order, and each keyframe as it is used.

    Unless `live`, a hold's frames come after the keyframe that ends it. Those of the last hold are the live ones.
    `heed` is called between its steps, and may raise to call the work off.
    """
    yield from _live(items, method) if live else _full(items, method, heed)


def _live(items: Iterable[PipelineItem], method: Method) -> Iterator[Frame | Keyframe]:
    renderer = LiveRenderer(method)
    for item in items:
        if isinstance(item, Keyframe):
            yield item
        if frame := renderer.feed(item):
            yield frame


def _full(items: Iterable[PipelineItem], method: Method, heed: Callable[[], None]) -> Iterator[Frame | Keyframe]:
    items, restore = iter(items), method.restore or (lambda keyframe: keyframe)
    if not (first := next((item for item in items if isinstance(item, Keyframe)), None)):
        return
    yield (keyframe := restore(first))
    while True:
        with closing(Hold(keyframe, heed)) as hold:
            requests: list[FrameRequest] = []
            for item in items:
                if isinstance(item, Keyframe):
                    break
                hold.add(item) if isinstance(item, Events) else requests.append(item)
            else:
                yield from filter(None, map(LiveRenderer(method).feed, _replayed(hold, requests)))
                return
            yield (keyframe := restore(item))
            if requests:
                yield from method.full(hold, keyframe, [request.t_us for request in requests])


def _replayed(hold: Hold, requests: Sequence[FrameRequest]) -> Iterator[PipelineItem]:
    from_us = -ENDLESS_US
    if requests:
        yield hold.keyframe
    for request in requests:
        yield from hold.events(from_us, from_us := request.t_us)
        yield request
