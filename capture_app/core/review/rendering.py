"""Renders a take's full result into its cache, beginning with the cycle that the operator is looking at."""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from functools import cached_property

from capture_app.analysis.analyser import Analysis
from capture_app.analysis.keyframes.maker import Keyframe
from capture_app.analysis.pipeline import FrameRequest, PipelineItem
from capture_app.core.preview.event_image import paint
from capture_app.core.review.frame_cache import CacheWriter
from capture_app.core.review.outline import TakeOutline
from capture_app.reconstruction.frame import keyframe_picture
from capture_app.reconstruction.method import Method
from capture_app.reconstruction.render import frames_of
from capture_app.storage.source import Source
from drivers.errors import UserError
from drivers.formats.events import Events


class TakeRenderer:
    """The frames are those of `reconstruct`. `playhead` is called often, and may raise to call the work off."""

    def __init__(self, source: Source, cache: CacheWriter, model: Method, playhead: Callable[[], int]) -> None:
        self._source, self._cache, self._model, self._playhead = source, cache, model, playhead
        if (outline := cache.outline()) is None:
            cache.set_outline(outline := TakeOutline.of(source))
        self._outline = outline

    @cached_property
    def _analysis(self) -> Analysis:
        return Analysis(self._source, self._model).made(self._heed_playhead)

    def _heed_playhead(self, _: float) -> None:
        self._playhead()

    def run(self) -> None:
        """Returns when every frame is rendered, or as many as the cache holds."""
        tried: set[int] = set()
        while (t_us := self._next_missing()) is not None and t_us not in tried:
            tried.add(t_us)
            if not self._render(self._outline.cycle_at(t_us)):
                if t_us not in self._cache.rendered() and t_us == self._playhead_frame():
                    raise UserError("There is no room for the rendered frames. Free some disk space.")
                return

    def _playhead_frame(self) -> int:
        times = self._outline.times
        return times[min(bisect_left(times, self._playhead()), len(times) - 1)]

    def _next_missing(self) -> int | None:
        rendered, times = self._cache.rendered(), self._outline.times
        start = bisect_left(times, self._playhead())
        return next((t_us for t_us in (*times[start:], *times[:start]) if t_us not in rendered), None)

    def _render(self, cycle: int) -> bool:
        """Returns False if the cache is full."""
        for result in frames_of(self._items_of(cycle), self._model, live=False):
            if isinstance(result, Keyframe):
                self._cache.put("keyframe", result.t_us, keyframe_picture(result), self._playhead())
            elif not self._cache.put("full", result.t_us, result.picture, self._playhead()):
                return False
        return True

    def _items_of(self, cycle: int) -> Iterator[PipelineItem]:
        unpainted: list[Events] = []
        for item in self._analysis.items(self._outline.times, range(cycle, cycle + 1)):
            yield item
            if isinstance(item, FrameRequest):
                self._cache.put("events", item.t_us, paint(unpainted, self._source.size), self._playhead())
                unpainted = []
            elif isinstance(item, Events):
                unpainted.append(item)
