"""Splits a stream into opening, motion and closing as it arrives, using only the past."""

from collections import deque
from dataclasses import dataclass
from enum import Enum
from functools import reduce

import numpy as np

from capture_app.processing.segmentation.burst import DOMINANCE, Burst
from capture_app.processing.segmentation.flicker import FlickerMeter
from capture_app.processing.segmentation.ticks import TICK, TICK_US, TickCounter
from drivers.formats.events import EventPacket, Events, Size

MAX_DARK = 3.0  # Seconds after a closing, beyond which the darkness is taken to be the scene's own.

_OFF, _ON = 0, 1
_WINDOW_TICKS = 5  # 10 ms, which cancels the flicker of mains light.
_LOOK_BACK_TICKS = 100
_LEAD_US = 12_000  # No event marks the iris's start: the brightest pixels follow it by 5 to 40 ms.
_FIRST_US = 500
_MIN_RATE = 0.15
_MIN_DEPTH = 0.015
_MIN_BREADTH = 0.3
_MIN_CLOSING = 0.016


class Phase(Enum):
    MOTION = "motion"
    CLOSING = "closing"
    OPENING = "opening"


@dataclass
class Cycle:
    open_t_us: int
    motion_t_us: int
    close_t_us: int | None = None
    prior_close_t_us: int | None = None  # The start of the closing that led to this opening.

    @property
    def blind_since_us(self) -> int:
        """Where the events that make its keyframe begin."""
        return self.prior_close_t_us or self.open_t_us


@dataclass(frozen=True)
class PhaseChange:
    """From `t_us` on, the stream seems to be in `phase`. A change back to motion without `opened` is a false alarm."""

    t_us: int
    phase: Phase
    since_us: int  # When the phase began, in hindsight.
    opened: Cycle | None = None


def _settle(background: float, surplus: float) -> float:
    return background + TICK * (1.5 * surplus - background)


class Segmenter:
    def __init__(self, size: Size, history: float = 0.0) -> None:
        """Keeps the last `history` seconds of event rates in `rates`, as (t_us, OFF, ON) per pixel and second."""
        self.cycles: list[Cycle] = []
        self.phase = Phase.MOTION
        self.closing_since_us: int | None = None  # A closing that no opening has followed yet.
        self.rates: deque[tuple[int, float, float]] = deque(maxlen=max(round(history / TICK), _LOOK_BACK_TICKS))
        self.flicker = FlickerMeter()
        self._ticks = TickCounter(size)
        self._pixels = size.pixels
        self._window = np.zeros((_WINDOW_TICKS - 1, 2, len(self._ticks.grid.pixels)), np.int32)
        self._bursts: list[Burst | None] = [None, None]
        self._background = [0.0, 0.0]  # Each polarity's usual surplus, from leak, hot pixels or slow pixels settling.
        self._open_t_us: int | None = None
        self._dark_until_us = 0
        self._first_on_rate = 0.0

    @property
    def clock_us(self) -> int:
        """Every event and every change before this time has been seen; -1 before the first event."""
        return self._ticks.clock_us

    @property
    def settled_us(self) -> int:
        """No opening that is yet to be noticed can reach back before this time."""
        reach = _LOOK_BACK_TICKS * TICK_US if self._bursts[_ON] and self._open_t_us is None else 15 * TICK_US
        return self.clock_us - reach - _LEAD_US - 2 * TICK_US

    def feed(self, packet: EventPacket) -> list[PhaseChange]:
        """Puts the packet's times in order, in place."""
        changes = []
        self._note_first_rate(packet.events)
        for start_us, counts in self._ticks.feed(packet):
            padded = np.concatenate([self._window, counts])
            self._window = padded[len(counts) :]
            totals = padded.sum(axis=2, dtype=np.int32) / (self._pixels * TICK)
            smooth = sum(totals[shift : shift + len(counts)] for shift in range(_WINDOW_TICKS)) / _WINDOW_TICKS
            raw = totals[_WINDOW_TICKS - 1 :]
            self.flicker.feed(raw)
            history = zip(range(start_us, start_us + len(raw) * TICK_US, TICK_US), *raw.T.tolist(), strict=True)
            if self._pass_calmly(np.asarray(smooth)):
                self.rates.extend(history)
                continue
            for tick, (rates, latest) in enumerate(zip(np.asarray(smooth).tolist(), history, strict=True)):
                self.rates.append(latest)
                if change := self._step(latest[0] + TICK_US, rates, padded[tick : tick + _WINDOW_TICKS]):
                    changes.append(change)
        return changes

    def finish(self) -> list[PhaseChange]:
        """Accepts an opening that the stream's end cut short, if enough of it is there."""
        rise = self._bursts[_ON]
        opened = self._end_rise(rise, self.clock_us + 1) if rise else None
        return [PhaseChange(opened.motion_t_us, Phase.MOTION, opened.motion_t_us, opened)] if opened else []

    def _pass_calmly(self, rates: np.ndarray) -> bool:
        """Takes a whole block of ticks at once, if nothing can begin or end in it."""
        if self.phase is not Phase.MOTION or any(self._bursts):
            return False
        surplus = np.maximum(rates - DOMINANCE * rates[:, ::-1], 0)
        if (surplus > _MIN_RATE).any():
            return False
        for polarity in (_OFF, _ON):
            self._background[polarity] = reduce(_settle, surplus[:, polarity].tolist(), self._background[polarity])
        return True

    def _note_first_rate(self, events: Events) -> None:
        if len(events):
            end_us = (self._ticks.start_us if self.clock_us >= 0 else events.t[0]) + _FIRST_US
            if self.clock_us < end_us:
                self._first_on_rate += events.p[events.t < end_us].sum() / self._pixels / (_FIRST_US / 1e6)

    def _step(self, now_us: int, rates: list[float], window: np.ndarray) -> PhaseChange | None:
        opened = None
        for polarity in (_OFF, _ON):
            own, other = rates[polarity], rates[1 - polarity]
            surplus = max(own - DOMINANCE * other, 0.0)
            burst = self._bursts[polarity]
            if burst is None:
                if surplus <= _MIN_RATE + self._background[polarity]:
                    self._background[polarity] = _settle(self._background[polarity], surplus)
                    continue
                burst = self._bursts[polarity] = Burst(now_us - 2 * TICK_US, self._ticks.grid)
            cells = window.mean(axis=0)
            burst.add(cells[polarity] - cells[1 - polarity], own, other)
            if polarity == _OFF:
                self._follow_fall(burst, now_us)
            elif self._open_t_us is None and self._noticeable(burst, _ON):
                self._open_t_us = self._find_start(burst)
            if burst.breadth > 0.7 and burst.depth >= _MIN_DEPTH and not self._noticeable(burst, polarity):
                self._bursts[polarity] = None  # It began as local motion, and now the iris may have joined in.
            elif burst.over(other) or (polarity == _ON and burst.steady) or self._stale(burst):
                self._bursts[polarity] = None
                self._background[polarity] = max(1.5 * surplus, min(own - other, own / 2))
                if polarity == _ON:
                    opened = None if burst.steady else self._end_rise(burst, now_us)
                    self._open_t_us = None
        return self._change(now_us, opened)

    def _change(self, now_us: int, opened: Cycle | None) -> PhaseChange | None:
        fall = self._bursts[_OFF]
        if self._open_t_us is not None:
            phase, since_us = Phase.OPENING, self._open_t_us
        elif not opened and (now_us < self._dark_until_us or (fall and self._noticeable(fall, _OFF))):
            phase, since_us = Phase.CLOSING, self.closing_since_us or (fall.start_us if fall else now_us)
        else:
            phase, since_us = Phase.MOTION, now_us
        if phase is self.phase:
            return None
        self.phase = phase
        return PhaseChange(now_us, phase, since_us, opened)

    def _noticeable(self, burst: Burst, polarity: int) -> bool:
        """Whether to hold the picture for it."""
        if burst.depth < _MIN_DEPTH:
            return False
        # An opening begins with the highlights alone, enough if it is expected or no picture is at stake.
        highlights_suffice = polarity == _ON and (self.closing_since_us is not None or not self.cycles)
        return highlights_suffice or burst.early_breadth >= _MIN_BREADTH

    def _stale(self, burst: Burst) -> bool:
        """Gives up on a burst that goes on without spreading."""
        return burst.duration > 1.0 and burst.share < (0.02 if self.closing_since_us else 0.25) * burst.duration**0.5

    def _follow_fall(self, fall: Burst, now_us: int) -> None:
        if self._open_t_us is not None or fall.duration < _MIN_CLOSING or not self._noticeable(fall, _OFF):
            return
        if fall.share < 0.3 or fall.breadth < 0.5 * fall.share:
            return
        if now_us >= self._dark_until_us:
            self._set_closing(max(fall.start_us, self.cycles[-1].motion_t_us) if self.cycles else fall.start_us)
            self._bursts[_ON], self._background[_ON] = None, 0.0
        self._dark_until_us = now_us + round(MAX_DARK * 1e6)

    def _find_start(self, rise: Burst) -> int:
        """Walks back to where ON events left their floor, which OFF events running into the opening can hide."""
        recent = [self.rates[-back] for back in range(1, min(len(self.rates), _LOOK_BACK_TICKS) + 1)]
        floor = float(np.quantile([on for _, _, on in recent], 0.25))
        faint = 2 * floor + _MIN_RATE + 0.01 * recent[0][2]
        onset_us = recent[0][0]
        for t_us, _, on in recent:
            if on <= faint and (self.closing_since_us or t_us < rise.start_us):
                break
            if t_us < rise.start_us - 10 * TICK_US:
                break
            onset_us = t_us
        earliest = max(self._ticks.start_us, self.cycles[-1].motion_t_us if self.cycles else 0)
        return max(onset_us - _LEAD_US, earliest, self.closing_since_us or 0)

    def _end_rise(self, rise: Burst, now_us: int) -> Cycle | None:
        expected = self.closing_since_us is not None
        if self._open_t_us is None or rise.share < (0.15 if expected else 0.6):
            return None
        self._dark_until_us, self._bursts[_OFF], self._background[_OFF] = 0, None, 0.0
        if self._open_t_us == self._ticks.start_us and self._first_on_rate > 0.25 * rise.peak:
            return None  # The stream began in mid-opening, so the true first events are not in it.
        if rise.abrupt or rise.sweeping or rise.purity < (0.7 if expected else 0.85):
            self._set_closing(None)  # The light is back, so whatever took it away was not the iris.
            return None
        self.cycles.append(Cycle(self._open_t_us, now_us, prior_close_t_us=self.closing_since_us))
        self.closing_since_us = None
        return self.cycles[-1]

    def _set_closing(self, t_us: int | None) -> None:
        self.closing_since_us = t_us
        if self.cycles:
            self.cycles[-1].close_t_us = t_us
