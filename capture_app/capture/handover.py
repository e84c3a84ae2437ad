"""Passes the stream and the journal to the take that is being recorded, from any thread."""

import threading
from collections import deque

import numpy as np

from capture_app.capture.shoot import Shoot
from capture_app.capture.status import TakeStatus
from capture_app.capture.stream_clock import StreamClock
from capture_app.takes.journal import Entry
from capture_app.takes.take import Ending

_TAKES_REPORTED = 8


class Handover:
    def __init__(self, stream: StreamClock) -> None:
        self.shoot: Shoot | None = None
        self._stream = stream
        self._shoots: list[Shoot] = []
        self._unfiled: deque[Entry] = deque()  # They wait until the take's clock is known.
        self._lock = threading.Lock()

    def begin(self, shoot: Shoot) -> None:
        busy = [old for old in self._shoots[:-_TAKES_REPORTED] if not old.recorder.done]
        self._shoots = [*busy, *self._shoots[-_TAKES_REPORTED:], shoot]
        self.shoot = shoot

    def note(self, entry: Entry) -> None:
        if (shoot := self.shoot) and (shoot.covers(entry.host_s) or entry.kind in ("fault", "gap")):
            self._unfiled.append(entry)

    def write(self, words: np.ndarray) -> None:
        with self._lock:
            if not (shoot := self.shoot):
                return
            if self._reached(shoot.start_s):
                shoot.recorder.write(words, self._stream.now_us)
            if shoot.recorder.started:
                self._file_entries(shoot)
        if shoot.recorder.failure or self._reached(shoot.end_s):
            self.end(shoot.ending)

    def end(self, ending: Ending) -> None:
        with self._lock:
            shoot, self.shoot = self.shoot, None
            if shoot:
                self._file_entries(shoot)
                shoot.recorder.finish(ending)

    def statuses(self) -> list[TakeStatus]:
        return [shoot.status(recording=shoot is self.shoot) for shoot in self._shoots]

    def join(self) -> None:
        """Waits until the takes that have ended are closed."""
        for shoot in self._shoots:
            if shoot is not self.shoot:
                shoot.recorder.join()

    def _reached(self, host_s: float | None) -> bool:
        """Takes begin and end on the sensor's clock, so a backlog does not cut them short."""
        return host_s is not None and self._stream.now_us >= self._stream.sensor_us(host_s)

    def _file_entries(self, shoot: Shoot) -> None:
        while self._unfiled:
            shoot.recorder.note(self._unfiled.popleft())
