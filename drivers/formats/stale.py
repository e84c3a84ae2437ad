"""Finds what an earlier run left in the camera's buffers, which comes first in the next stream.

The sensor's clock starts afresh with each run, so the sign is a short first stretch after which time steps back. A
step forward is not one: lost data looks the same.
"""

import numpy as np

from drivers.formats.events import Size
from drivers.formats.evt3 import TIME_HIGH, Evt3Decoder
from drivers.formats.header import MAX_SIDE

MAX_STALE_BYTES = 1 << 19
MAX_STALE_US = 500_000

_MIN_STEP = 16  # Of TIME_HIGH, which counts 4096 µs.
_MIN_STEP_US = _MIN_STEP << 12
_DRAINED_S = 0.1  # Stale data waits in a buffer, so it all arrives at once.
_CONFIRMATIONS = 15  # One corrupt time must not pass for a fresh start.


def stale_note(events: int) -> str:
    return f"The first {events:,} events were left in the camera from an earlier run, and are skipped."


def stale_evt3_words(words: np.ndarray) -> int:
    """Returns how many of a stream's first words are stale. Decoded, their step back could pass for a wrap."""
    places = np.flatnonzero(words[: MAX_STALE_BYTES // 2] >> 12 == TIME_HIGH)
    highs = (words[places] & 0xFFF).astype(np.int64)
    if len(highs) < 3:
        return 0
    late = ((highs - highs[0] + _MIN_STEP) % 4096 - _MIN_STEP) << 12 > MAX_STALE_US
    steps = np.diff(highs)
    for index in np.flatnonzero((steps < -_MIN_STEP) & (steps % 4096 > _MIN_STEP))[:_CONFIRMATIONS] + 1:
        if np.count_nonzero(late[:index]) > 1:
            break
        onward = steps[index : index + 3] % 4096
        resumed = (highs[index] - highs[max(index - 2, 0)]) % 4096 <= _MIN_STEP  # The word before it was corrupt.
        if len(onward) and onward.max() <= _MIN_STEP and not resumed:
            return int(places[index])
    return 0


def count_evt3_events(words: np.ndarray) -> int:
    return len(Evt3Decoder(Size(MAX_SIDE, MAX_SIDE)).feed(words.tobytes(), last=True).events)


def stale_events(t_us: np.ndarray) -> int:
    """The same for the first events of a format that stores whole times."""
    earlier = t_us < t_us[:1] - _MIN_STEP_US
    if not earlier.any():
        return 0
    count = int(earlier.argmax())
    confirming = earlier[count : count + _CONFIRMATIONS]
    fresh = len(confirming) > 1 and confirming.mean() > 0.5 and np.ptp(t_us[:count]) <= MAX_STALE_US
    return count if fresh else 0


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
