"""A keyframe and the motion events that follow it, set aside until the next keyframe is known."""

from bisect import bisect_left
from collections.abc import Callable, Iterator

from capture_app.analysis.keyframes.maker import Keyframe
from capture_app.reconstruction.spool import ArraySpool
from drivers.formats.events import Events

ENDLESS_US = 1 << 62
_PIECE = 100_000  # A piece is read whole, however few of its events are wanted.


class Hold:
    """Close it when done. Several threads may read at once."""

    def __init__(self, keyframe: Keyframe, heed: Callable[[], None]) -> None:
        """`heed` is called at each reading."""
        self.keyframe, self._spool, self._heed = keyframe, ArraySpool(), heed
        self._last_us: list[int] = []  # Of each piece.

    def add(self, events: Events) -> None:
        for first in range(0, len(events), _PIECE):
            self._spool.append((piece := events[first : first + _PIECE]).columns)
            self._last_us.append(int(piece.t[-1]))

    def events(self, from_us: int = -ENDLESS_US, before_us: int = ENDLESS_US) -> Iterator[Events]:
        self._heed()
        for index in range(bisect_left(self._last_us, from_us), len(self._last_us)):
            if len(inside := Events(*self._spool[index]).split(from_us)[1].split(before_us)[0]):
                yield inside
            if self._last_us[index] >= before_us:
                return

    def close(self) -> None:
        self._spool.close()
