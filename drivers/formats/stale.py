"""Finds what an earlier run left in the camera's buffers, which comes first in the next stream.

The sensor's clock starts afresh with each run, so the sign is a short first stretch after which time steps back. A
step forward is not one: lost data looks the same.
"""

import numpy as np

from drivers.formats.decoder import TRUSTED_STEP_US
from drivers.formats.events import Size
from drivers.formats.evt3 import TIME_HIGH, WRAP_US, Evt3Decoder
from drivers.formats.header import MAX_SIDE

MAX_STALE_BYTES = 1 << 19
MAX_STALE_US = 500_000

_DRAINED_S = 0.1  # Stale data waits in a buffer, so it all arrives at once.
_CONFIRMATIONS = 15  # One corrupt time must not pass for a fresh start.


def stale_note(events: int) -> str:
    return f"The first {events:,} events were left in the camera from an earlier run, and are skipped."


def stale_events(t_us: np.ndarray) -> int:
    """How many of a stream's first times are stale."""
    earlier = t_us < t_us[:1] - TRUSTED_STEP_US
    if not earlier.any():
        return 0
    count = int(earlier.argmax())
    confirming = earlier[count : count + _CONFIRMATIONS]
    fresh = len(confirming) > 1 and confirming.mean() > 0.5 and np.ptp(t_us[:count]) <= MAX_STALE_US
    return count if fresh else 0


def stale_evt3_words(words: np.ndarray) -> int:
    """The same for EVT3's words. Decoded, their step back could pass for a wrap."""
    places = np.flatnonzero(words[: MAX_STALE_BYTES // 2] >> 12 == TIME_HIGH)
    steps = np.diff((words[places] & 0xFFF).astype(np.int64) << 12, prepend=0)
    stale = stale_events(np.cumsum(np.where(steps % WRAP_US <= TRUSTED_STEP_US, steps % WRAP_US, steps)))
    return stale and int(places[stale])


def count_evt3_events(words: np.ndarray) -> int:
    return len(Evt3Decoder(Size(MAX_SIDE, MAX_SIDE)).feed(words.tobytes(), last=True).events)


class StaleFilter:
    """Holds back the start of a camera's EVT3 stream until it is clear whether that is stale."""

    def __init__(self) -> None:
        self.skipped_events = 0
        self._held: np.ndarray | None = np.zeros(0, "<u2")
        self._first_s: float | None = None
        self._late_reads = 0

    def feed(self, words: np.ndarray, host_s: float, last: bool = False) -> np.ndarray:
        if self._held is None or not (len(words) or last):
            return words
        self._first_s = host_s if self._first_s is None else self._first_s
        self._held = words = np.concatenate([self._held, words])
        self._late_reads += host_s - self._first_s >= _DRAINED_S  # The first may hold a step back, unconfirmed.
        if stale := stale_evt3_words(words):
            self.skipped_events = count_evt3_events(words[:stale])
        elif not (last or self._late_reads > 1 or words.nbytes >= MAX_STALE_BYTES):
            return words[:0]
        self._held = None
        return words[stale:]
