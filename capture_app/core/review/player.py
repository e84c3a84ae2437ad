"""A playhead in one take's full result."""

import time
from bisect import bisect_left
from collections.abc import Callable
from functools import lru_cache

import numpy as np

from capture_app.core.review.frame_cache import CacheReader, Kind
from capture_app.core.review.outline import FPS, TakeOutline

LOOK_EVERY = 0.2  # Seconds between looks at what has been rendered.


class Player:
    """Playing waits at a frame that is yet to be rendered."""

    def __init__(
        self,
        cache: CacheReader,
        outline: TakeOutline,
        looped_span: Callable[[int], tuple[int, int] | None] = lambda _: None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        """`looped_span` gives the part of a cycle to loop, if not all of it."""
        self.outline, self.times = outline, outline.times
        self.frame = 0
        self.playing = self.looping = False
        self.speed = 1.0
        self.rendered: set[int] = set()
        self._cache, self._looped_span, self._clock = cache, looped_span, clock
        self._read = lru_cache(4)(cache.picture)
        self._version: object = None
        self._looked = self._advanced = -np.inf

    @property
    def t_us(self) -> int:
        return self.times[self.frame]

    @property
    def cycle(self) -> int:
        return self.outline.cycle_at(self.t_us)

    def picture(self, kind: Kind, later: bool = False) -> np.ndarray | None:
        """A keyframe is the one that begins this cycle, or the `later` one that ends it."""
        keyframes = self.outline.keyframe_times
        t_us = keyframes[min(self.cycle + later, len(keyframes) - 1)] if kind == "keyframe" else self.t_us
        if (picture := self._read(kind, t_us)) is None:
            self._read.cache_clear()
        return picture

    def frame_at(self, t_us: int) -> int:
        """The nearest."""
        return self._first_from(t_us - 500_000 // FPS)

    def seek(self, t_us: int) -> None:
        self.frame = self.frame_at(t_us)

    def step(self, frames: int) -> None:
        self.playing, self.frame = False, min(max(self.frame + frames, 0), len(self.times) - 1)

    def go_to_cycle(self, cycle: int) -> None:
        if 0 <= cycle < max(len(self.outline.cycles), 1):
            self.frame = self._first_from(self.outline.keyframe_times[cycle])

    def toggle(self) -> None:
        self.playing, self._advanced = not self.playing, self._clock()
        if self.playing and self.frame == len(self.times) - 1 and not self.looping:
            self.frame = 0

    def poll(self) -> None:
        now = self._clock()
        if now - self._looked > LOOK_EVERY:
            self._looked, before, self._version = now, self._version, self._cache.version()
            if self._version != before:
                self.rendered = self._cache.rendered()
        while self.playing and self.t_us in self.rendered and now - self._advanced >= 1 / (FPS * self.speed):
            self._advanced += 1 / (FPS * self.speed)
            self._advance()
        if self.t_us not in self.rendered:
            self._advanced = now

    def _advance(self) -> None:
        first, end = self._looped_frames() if self.looping else (0, len(self.times))
        if first <= self.frame + 1 < end:
            self.frame += 1
        elif self.looping:
            self.frame = first
        else:
            self.playing = False

    def _looped_frames(self) -> tuple[int, int]:
        whole = [*self.outline.keyframe_times, self.outline.end_us + 1][self.cycle : self.cycle + 2]
        start_us, end_us = self._looped_span(self.cycle) or whole
        return self._first_from(start_us), bisect_left(self.times, end_us)

    def _first_from(self, t_us: int) -> int:
        return min(bisect_left(self.times, t_us), len(self.times) - 1)
