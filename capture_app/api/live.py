"""The window's preview, as iterators."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar

import numpy as np

from capture_app.acquisition.engine import CaptureEngine
from capture_app.acquisition.ring_buffer import RingBuffer
from capture_app.core.preview.feeds import RigFeed
from capture_app.core.preview.snapshot import Snapshot
from capture_app.core.preview.worker import Preview
from capture_app.reconstruction.frame import Frame
from capture_app.schema.scores import OpeningScores
from drivers.errors import UserError

_POLL = 0.1
_KEYFRAMES_KEPT = 32


class LiveKeyframe(NamedTuple):
    t_us: int
    picture: np.ndarray  # uint8
    scores: OpeningScores


Item = TypeVar("Item", Frame, LiveKeyframe)


class LivePictures:
    """Construction returns once the preview is reading, so that it sees the next opening."""

    def __init__(self, engine: CaptureEngine, ring: RingBuffer, model: str, check_rig: Callable[[], None]) -> None:
        self._changed, self._check_rig, self._closed = threading.Condition(), check_rig, False
        self._frames: deque[Frame] = deque(maxlen=1)
        self._keyframes: deque[LiveKeyframe] = deque(maxlen=_KEYFRAMES_KEPT)
        self._last = Snapshot()

        def feed() -> RigFeed:
            return RigFeed(RingBuffer(ring.name), engine.status, engine.calibrations)

        self.preview = Preview(feed, model, engine.status, self._receive, yielding=False)
        try:
            while not self.preview.feed:
                self._check_preview()
                time.sleep(_POLL)
        except BaseException:
            self.close()
            raise

    def frames(self, seconds: float | None) -> Iterator[Frame]:
        return self._follow(self._frames, seconds)

    def keyframes(self, seconds: float | None) -> Iterator[LiveKeyframe]:
        return self._follow(self._keyframes, seconds)

    def close(self) -> None:
        self._closed = True
        self.preview.stop()
        self.preview.thread.join()

    def _receive(self, snapshot: Snapshot) -> None:
        """The preview goes on using its arrays, so a script gets copies."""
        last, self._last = self._last, snapshot
        with self._changed:
            if snapshot.keyframe is not None and snapshot.openings and snapshot.keyframe_us != last.keyframe_us:
                scores = snapshot.openings[-1].scores
                self._keyframes.append(LiveKeyframe(snapshot.keyframe_us, snapshot.keyframe.copy(), scores))
            if snapshot.live is not None and snapshot.t_us != last.t_us and not snapshot.stale:
                self._frames.append(Frame(snapshot.t_us, snapshot.live.copy()))
            self._changed.notify_all()

    def _follow(self, items: deque[Item], seconds: float | None) -> Iterator[Item]:
        """From the moment of this call, not of the first `next`."""
        end = time.monotonic() + (math.inf if seconds is None else seconds)
        with self._changed:
            since_us = items[-1].t_us if items else -1

        def follow(seen_us: int) -> Iterator[Item]:
            while not self._closed and time.monotonic() < end:
                self._check_rig()
                self._check_preview()
                with self._changed:
                    if not (item := next((item for item in items if item.t_us > seen_us), None)):
                        self._changed.wait(_POLL)
                        continue
                seen_us = item.t_us
                yield item

        return follow(since_us)

    def _check_preview(self) -> None:
        if self.preview.failed:
            raise UserError(self.preview.snapshot.message)
