"""Notices light that flickers with the mains, and takes its events out of the rates."""

from collections import defaultdict, deque
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from capture_app.analysis.segmentation.ticks import TICK, TICK_US

WINDOW_TICKS = 5  # At least one period of the flicker.
MAX_FLICKER_RATE = 300.0  # Events per pixel and second. Beyond it, even the filtered picture is poor.
TOO_MUCH_FLICKER = "The light flickers with the mains, more than can be filtered out: use daylight or a steady lamp."
SOME_FLICKER = "The light flickers with the mains. That is filtered out, but a steady lamp gives a cleaner picture."

_BLOCK = 50  # Ticks: whole periods at both frequencies.
_MAINS_HZ, _BETWEEN_HZ = (100, 120), (70, 150)
_WAVES = np.hanning(_BLOCK) * np.exp(2j * np.pi * TICK * np.outer([*_MAINS_HZ, *_BETWEEN_HZ], np.arange(_BLOCK)))
_MIN_AMPLITUDE = 1.0  # In events for each pixel and second.
_MIN_BLOCKS = 2
_STRONG = 12.0
_REMEMBERED_BLOCKS = 30  # The closed iris hides it.
_CANCELLED = 0.85  # Of the events that the two polarities have in common.


class Flicker(NamedTuple):
    hz: int
    balance: float  # The square root of its OFF events over its ON events.
    rate: float  # Its events, for each pixel and second.

    @property
    def ripple(self) -> float:
        """The net events per pixel that it may leave in a burst."""
        return min(0.05 + 0.004 * self.rate, 0.4)

    @property
    def strong(self) -> bool:
        """Whether it does more harm than filtering, which delays motion by 5 to 25 ms."""
        return self.rate > _STRONG

    @property
    def advice(self) -> str:
        return TOO_MUCH_FLICKER if self.rate > MAX_FLICKER_RATE else SOME_FLICKER if self.strong else ""

    def window(self) -> np.ndarray:
        """Weighs the latest ticks so that they make up one period."""
        return np.clip(1 / (self.hz * TICK) - np.arange(WINDOW_TICKS)[::-1], 0, 1) * self.hz * TICK

    def cancelled(self, counts: np.ndarray) -> np.ndarray:
        """Takes counts by tick, polarity and cell, each over one period."""
        balanced = counts * np.array([[1 / self.balance], [self.balance]])
        return balanced - _CANCELLED * balanced.min(axis=1, keepdims=True)


class FlickerMeter:
    def __init__(self) -> None:
        self.flicker: Flicker | None = None
        self.changes: deque[tuple[int, Flicker | None]] = deque(maxlen=64)  # When it came, went or changed frequency.
        self.seconds: defaultdict[str, float] = defaultdict(float)  # For how long each advice applied.
        self._waiting = np.zeros((0, 2))
        self._balances: deque[float] = deque(maxlen=15)
        self._run = self._unseen = 0

    def feed(self, start_us: int, rates: np.ndarray) -> Iterator[slice]:
        """Takes the OFF and the ON rate, by tick. Yields them in runs, with `flicker` as it was before each."""
        done = 0
        while done < len(rates):
            run = slice(done, done := min(done + _BLOCK - len(self._waiting), len(rates)))
            yield run
            self._waiting = np.concatenate([self._waiting, rates[run]])
            if len(self._waiting) == _BLOCK:
                before, block, self._waiting = self.flicker, self._waiting, self._waiting[:0]
                self._measure(block)
                if (self.flicker and (self.flicker.hz, self.flicker.strong)) != (before and (before.hz, before.strong)):
                    self.changes.append((start_us + done * TICK_US, self.flicker))

    def _measure(self, block: np.ndarray) -> None:
        amplitudes = np.abs(_WAVES @ (block[:, 1] - block[:, 0])) * 4 / _BLOCK
        off, on = block.mean(axis=0)
        # A texture that passes at the right speed has such a rhythm too, but in few of its events.
        found = amplitudes[:2].max() > max(_MIN_AMPLITUDE, 5 * amplitudes[2:].max(), 0.6 * (off + on))
        self._run, self._unseen = (self._run + 1, 0) if found else (0, self._unseen + 1)
        if self._unseen > _REMEMBERED_BLOCKS:
            self.flicker = None
        if not found:
            return
        earlier, later = block.reshape(2, -1).sum(axis=1)
        if abs(earlier - later) > 0.2 * later or not off < 2 * on < 4 * off:  # The iris was moving.
            return
        self._balances.append((off / on) ** 0.5)
        if self._run >= _MIN_BLOCKS:
            strong = self.flicker and self.flicker.strong  # It stays so, or the filter would keep starting afresh.
            rate = max(off + on, 1.01 * _STRONG) if strong else off + on
            self.flicker = Flicker(_MAINS_HZ[amplitudes[:2].argmax()], float(np.median(self._balances)), float(rate))
            self.seconds[self.flicker.advice] += _BLOCK * TICK
