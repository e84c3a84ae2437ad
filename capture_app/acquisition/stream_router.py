"""Passes the stream and the journal to the take that is being recorded, from any thread."""

import threading
from collections import deque

import numpy as np

from capture_app.acquisition.status import TakeStatus
from capture_app.acquisition.stream_clock import StreamClock
from capture_app.acquisition.take_sequencer import TakeSequencer
from capture_app.schema.journal import JournalEntry
from capture_app.schema.take import Ending

_TAKES_REPORTED = 8


class StreamRouter:
    def __init__(self, stream: StreamClock) -> None:
        self.sequencer: TakeSequencer | None = None
        self._stream = stream
        self._sequencers: list[TakeSequencer] = []
        self._unfiled: deque[JournalEntry] = deque()  # They wait until the take's clock is known.
        self._lock = threading.Lock()

    def begin(self, sequencer: TakeSequencer) -> None:
        busy = [old for old in self._sequencers[:-_TAKES_REPORTED] if not old.recorder.done]
        self._sequencers = [*busy, *self._sequencers[-_TAKES_REPORTED:], sequencer]
        self.sequencer = sequencer

    def note(self, entry: JournalEntry) -> None:
        if (sequencer := self.sequencer) and (sequencer.covers(entry.host_s) or entry.kind in ("fault", "gap")):
            self._unfiled.append(entry)

    def write(self, words: np.ndarray) -> None:
        with self._lock:
            if not (sequencer := self.sequencer):
                return
            if self._reached(sequencer.start_s):
                sequencer.recorder.write(words, self._stream.now_us)
            if sequencer.recorder.started:
                self._file_entries(sequencer)
        if sequencer.recorder.failure or self._reached(sequencer.end_s):
            self.end(sequencer.ending)

    def end(self, ending: Ending) -> None:
        with self._lock:
            sequencer, self.sequencer = self.sequencer, None
            if sequencer:
                self._file_entries(sequencer)
                sequencer.recorder.finish(ending)

    def statuses(self, host_s: float) -> list[TakeStatus]:
        now_us = self._stream.sensor_us(host_s)
        return [sequencer.status(sequencer is self.sequencer, now_us) for sequencer in self._sequencers]

    def join(self) -> None:
        """Waits until the takes that have ended are closed."""
        for sequencer in self._sequencers:
            if sequencer is not self.sequencer:
                sequencer.recorder.join()

    def _reached(self, host_s: float | None) -> bool:
        """Takes begin and end on the sensor's clock, so a backlog does not cut them short."""
        return host_s is not None and self._stream.now_us >= self._stream.sensor_us(host_s)

    def _file_entries(self, sequencer: TakeSequencer) -> None:
        while self._unfiled:
            sequencer.recorder.note(self._unfiled.popleft())
