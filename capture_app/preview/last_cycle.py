"""Keeps the latest whole cycle, and makes its full reconstruction on request."""

import threading

from capture_app.keyframes.maker import Keyframe
from capture_app.pipeline import Instant, Item
from capture_app.reconstruction.live import Frame
from capture_app.reconstruction.offline import frames_of
from capture_app.reconstruction.runtime import Model
from drivers.events.batch import Events

_MOST_EVENTS = 20_000_000
_MOST_FRAMES = 240  # A longer cycle is shown at a lower frame rate.


class LastCycle:
    def __init__(self) -> None:
        self.frames: list[Frame] = []
        self.message = "The full result needs a whole cycle, from one opening to the next."
        self._current: list[Item] = []
        self._events = 0
        self._whole: list[Item] = []
        self._wanted = self._closed = False
        self._thread: threading.Thread | None = None

    def request(self) -> None:
        self._wanted = True

    def add(self, item: Item) -> None:
        if isinstance(item, Keyframe):
            self._whole = [*self._current, item] if self._current else []
            self._current, self._events = [item], 0
        elif self._current:
            self._current.append(item)
            self._events += len(item) if isinstance(item, Events) else 0
            if self._events > _MOST_EVENTS:
                self._current = []
                self.message = "This cycle has too many events to keep. Record it, then use `reconstruct`."

    def interrupt(self) -> None:
        self._current = []

    def serve(self, model: Model) -> None:
        """Starts on a request, if there is a cycle for it."""
        if self._wanted and self._whole and not (self._thread and self._thread.is_alive()):
            self._wanted = False
            # A daemon, because a heavy model's backward pass can take minutes, and must not hold up quitting.
            self._thread = threading.Thread(target=self._render, args=[model, self._whole], daemon=True)
            self._thread.start()

    def close(self) -> None:
        self._closed = True
        if self._thread:
            self._thread.join(2)

    def _render(self, model: Model, items: list[Item]) -> None:
        instants = [item for item in items if isinstance(item, Instant)]
        kept = set(instants[:: len(instants) // _MOST_FRAMES + 1])
        frames: list[Frame] = []
        self.message = "Working on the last cycle…"
        for result in frames_of(
            (item for item in items if not isinstance(item, Instant) or item in kept), model, False
        ):
            if self._closed:
                return
            frames += [result] if isinstance(result, Frame) else []
            self.message = f"Working on the last cycle… {len(frames) / max(len(kept), 1):.0%}"
        self.frames, self.message = frames, ""
