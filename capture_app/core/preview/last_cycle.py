"""Keeps the latest whole cycle, and makes its full reconstruction on request."""

from functools import partial

import numpy as np

from capture_app.analysis.keyframes.maker import Keyframe
from capture_app.analysis.pipeline import FrameRequest, PipelineItem
from capture_app.reconstruction.frame import Frame
from capture_app.reconstruction.method import Method
from capture_app.reconstruction.render import frames_of
from drivers.errors import explain
from drivers.formats.events import Events
from drivers.worker import Worker

_MAX_EVENTS, _MAX_UNASKED_EVENTS = 40_000_000, 3_000_000  # Large cycles are kept only for someone who looks.
_MAX_FRAMES = 240  # A longer cycle is shown at a lower frame rate.


class _Packed:
    """Events in four bytes instead of thirteen. Their times keep 9 bits, of a span that is at most one frame."""

    def __init__(self, events: Events) -> None:
        self._start_us, self._shift = int(events.t[0]), (int(events.t[-1] - events.t[0]) >> 9).bit_length()
        self._words = ((events.t - self._start_us) >> self._shift).astype(np.uint32)
        for column, bits in ((events.y, 11), (events.x, 11), (events.p, 1)):
            self._words <<= bits
            self._words |= column

    def events(self) -> Events:
        words = self._words
        x, y = ((words >> shift & 0x7FF).astype(np.uint16) for shift in (1, 12))
        return Events(
            self._start_us + ((words >> 23).astype(np.int64) << self._shift), x, y, (words & 1).astype(np.uint8)
        )


class LastCycle:
    def __init__(self) -> None:
        self.frames: list[Frame] = []
        self.message = "The full result needs a whole cycle, from one opening to the next."
        self._current: list[PipelineItem | _Packed] = []
        self._events, self._max_events = 0, _MAX_UNASKED_EVENTS
        self._whole: list[PipelineItem | _Packed] = []
        self._wanted = self._closed = False
        self._thread: Worker | None = None

    def request(self) -> None:
        self._wanted, self._max_events = True, _MAX_EVENTS

    def add(self, item: PipelineItem) -> None:
        if isinstance(item, Keyframe):
            self._whole = [*self._current, item] if self._current else []
            self._current, self._events = [item], 0
        elif self._current and isinstance(item, FrameRequest):
            self._current.append(item)
        elif self._current and isinstance(item, Events) and len(item):
            self._current.append(_Packed(item))
            self._events += len(item)
            if self._events > self._max_events:
                self._current = []
            if self._events > _MAX_EVENTS:
                self.message = "This cycle has too many events to keep. Record it, then use `reconstruct`."

    def interrupt(self) -> None:
        self._current = []

    def serve(self, model: Method) -> None:
        """Starts on a request, if there is a cycle for it."""
        if self._wanted and self._whole and not (self._thread and self._thread.is_alive()):
            self._wanted = False
            # A daemon, because a heavy model's backward pass can take minutes, and must not hold up quitting.
            self._thread = Worker("last cycle", partial(self._render, model, self._whole), self._fail, daemon=True)

    def close(self) -> None:
        self._closed = True
        if self._thread:
            self._thread.join(2)

    def _fail(self, error: BaseException) -> None:
        self.frames, self.message = [], f"The full result failed. {explain(error)}"

    def _render(self, model: Method, items: list[PipelineItem | _Packed]) -> None:
        requests = [item for item in items if isinstance(item, FrameRequest)]
        kept = set(requests[:: len(requests) // _MAX_FRAMES + 1])
        frames: list[Frame] = []
        self.message = "Working on the last cycle…"
        wanted = (item for item in items if not isinstance(item, FrameRequest) or item in kept)
        for result in frames_of(
            (item.events() if isinstance(item, _Packed) else item for item in wanted), model, False
        ):
            if self._closed:
                return
            frames += [result] if isinstance(result, Frame) else []
            self.message = f"Working on the last cycle… {len(frames) / max(len(kept), 1):.0%}"
        self.frames, self.message = frames, ""
