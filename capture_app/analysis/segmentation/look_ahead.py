"""Reads on in a bare file, so that a doubtful opening can be compared with those that follow it."""

from contextlib import suppress

from capture_app.analysis.segmentation.evidence import Rise
from capture_app.analysis.segmentation.segmenter import Segmenter
from capture_app.storage.source import Source
from drivers.errors import UserError
from drivers.formats.reader import Bookmark

_OPENINGS = 2
_REACH_US = 45_000_000
_SAME_US = 50_000


class LookAhead:
    """It goes through the file at most once, and no further than it is asked to.

    It never reads a take, which has its journal instead, and must be segmented alike while it grows and afterwards.
    """

    def __init__(self, source: Source) -> None:
        self._source, self._segmenter = source, Segmenter(source.size)
        self._place = None if source.take else Bookmark()

    def __call__(self, t_us: int) -> list[Rise]:
        if self._place and not self._knows(t_us):
            start, self._place = self._place, None
            with suppress(UserError):  # The pass that asks reports damage when it gets there.
                for packet, place in self._source.read(start=start):
                    self._segmenter.feed(packet)
                    if self._knows(t_us):
                        self._place = place
                        break
                else:
                    self._segmenter.finish()
        return self._after(t_us)

    def _after(self, t_us: int) -> list[Rise]:
        return [one for one in self._segmenter.openings if _SAME_US < one.t_us - t_us < _REACH_US][:_OPENINGS]

    def _knows(self, t_us: int) -> bool:
        return len(self._after(t_us)) == _OPENINGS or self._segmenter.clock_us > t_us + _REACH_US
