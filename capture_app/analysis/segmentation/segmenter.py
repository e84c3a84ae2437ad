"""Splits a stream into opening, motion and closing as it arrives."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import reduce
from typing import Literal, NamedTuple

import numpy as np

from capture_app.analysis.segmentation.burst import DOMINANCE, Burst
from capture_app.analysis.segmentation.closing import MAX_DARK_US, Closing
from capture_app.analysis.segmentation.commands import EARLIEST_US, IrisCommands
from capture_app.analysis.segmentation.flicker import WINDOW_TICKS, FlickerMeter
from capture_app.analysis.segmentation.signature import (
    USUAL_DARK_US,
    Signature,
    beyond_doubt,
    made_by_iris,
    stands_out,
)
from capture_app.analysis.segmentation.ticks import TICK, TICK_US, TickCounter
from drivers.formats.events import EventPacket, Events, Size

_OFF, _ON = 0, 1
_MOVES: tuple[Literal["closing"], Literal["opening"]] = ("closing", "opening")
_LOOK_BACK_TICKS = 100
_LEAD_US = 12_000  # No event marks the iris's start: the brightest pixels follow it by 5 to 40 ms.
_FIRST_US = 500
_MIN_RATE = 0.15
_MIN_DEPTH = 0.015
_MIN_BREADTH = 0.3
_MIN_CLOSING = 0.016
_MIN_PACE = 0.1  # Of the last closing's mean rate. Anything slower is a cloud.
_GRACE_US = 40_000

NextOpenings = Callable[[int], Sequence[Signature]]  # Those that follow a time.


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


class PassedOver(NamedTuple):
    """A rise of the light that may have been an opening, and makes no cycle."""

    t_us: int
    reason: str

    def __str__(self) -> str:
        return f"A possible opening at {self.t_us / 1e6:.3f} s was passed over: {self.reason}."


def _settle(background: float, surplus: float) -> float:
    return background + TICK * (1.5 * surplus - background)


class Segmenter:
    def __init__(
        self,
        size: Size,
        history: float = 0.0,
        commands: IrisCommands | None = None,
        look_ahead: NextOpenings | None = None,
    ) -> None:
        """Keeps the last `history` seconds of event rates in `rates`, as (t_us, OFF, ON) per pixel and second.

        `look_ahead` is asked only about a doubtful opening.
        """
        self.cycles: list[Cycle] = []
        self.signatures: list[Signature] = []  # One for each cycle.
        self.passed_over: list[PassedOver] = []
        self._look_ahead = look_ahead
        self.phase = Phase.MOTION
        self.rates: deque[tuple[int, float, float]] = deque(maxlen=max(round(history / TICK), _LOOK_BACK_TICKS))
        self.flicker = FlickerMeter()
        self.light_changes: deque[int] = deque(maxlen=256)  # When the whole picture changed one way, iris or not.
        self._ticks = TickCounter(size)
        self._pixels = size.pixels
        self._window = np.zeros((WINDOW_TICKS - 1, 2, len(self._ticks.grid.pixels)), np.int32)
        self._bursts: list[Burst | None] = [None, None]
        self._background = [0.0, 0.0]  # Each polarity's usual surplus, from leak, hot pixels or slow pixels settling.
        self._open_t_us: int | None = None
        self._closing: Closing | None = None  # The latest fall that no rise has followed yet.
        self._dark = False  # Whether it is taken for the iris.
        self._dark_until_us = 0  # For how long the picture is held for it.
        self._earlier: deque[Signature] = deque(maxlen=3)
        self._commands, self._borne_out = commands or IrisCommands(), False
        self._first_on_rate = 0.0
        self._flickering = False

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
        changes: list[PhaseChange] = []
        self._note_first_rate(packet.events)
        for start_us, counts in self._ticks.feed(packet):
            padded = np.concatenate([self._window, counts])
            self._window = padded[len(counts) :]
            raw = counts.sum(axis=2, dtype=np.int32) / (self._pixels * TICK)
            for run in self.flicker.feed(start_us, raw):
                times = range(start_us + run.start * TICK_US, start_us + run.stop * TICK_US, TICK_US)
                history = list(zip(times, *raw[run].T.tolist(), strict=True))
                changes += self._follow(history, padded[run.start : run.stop + WINDOW_TICKS - 1])
        return changes

    def finish(self) -> list[PhaseChange]:
        """Accepts an opening that the stream's end cut short, if enough of it is there."""
        rise = self._bursts[_ON]
        opened = self._end_rise(rise, self.clock_us + 1) if rise else None
        return [PhaseChange(opened.motion_t_us, Phase.MOTION, opened.motion_t_us, opened)] if opened else []

    def _follow(self, history: list[tuple[int, float, float]], padded: np.ndarray) -> Iterator[PhaseChange]:
        """`padded` has the counts for these ticks, after those that fill the first one's window."""

        def smoothed(counts: np.ndarray) -> np.ndarray:
            return sum(
                (weight * counts[shift : shift + len(history)] for shift, weight in enumerate(weights)), np.zeros(())
            )

        flicker = self.flicker.flicker
        if flicker and not self._flickering:  # Whatever seemed to be under way was its ripple.
            self._bursts, self._background, self._open_t_us = [None, None], [0.0, 0.0], None
            self._closing, self._dark_until_us = None, 0
            self._mark_closing(None)
        self._flickering = flicker is not None
        weights = flicker.window() if flicker else np.full(WINDOW_TICKS, 1 / WINDOW_TICKS)
        cells = flicker.cancelled(smoothed(padded)) if flicker else None
        totals = smoothed(padded.sum(axis=2, dtype=np.int32)) if cells is None else cells.sum(axis=2)
        smooth = totals / (self._pixels * TICK)
        if self._pass_calmly(smooth):
            self.rates.extend(history)
            return
        for latest, rates, counts in zip(
            history, smooth.tolist(), smoothed(padded) if cells is None else cells, strict=True
        ):
            self.rates.append(latest)
            yield from self._step(latest[0] + TICK_US, rates, counts)

    def _pass_calmly(self, rates: np.ndarray) -> bool:
        """Takes a whole block of ticks at once, if nothing can begin or end in it."""
        if self.phase is not Phase.MOTION or any(self._bursts) or self._closing:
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

    def _step(self, now_us: int, rates: list[float], cells: np.ndarray) -> Iterator[PhaseChange]:
        opened = None
        if self._closing:
            self._closing.add(rates[_OFF] - rates[_ON])
        for polarity in (_OFF, _ON):
            own, other = rates[polarity], rates[1 - polarity]
            surplus = max(own - DOMINANCE * other, 0.0)
            burst = self._bursts[polarity]
            if burst is None and surplus <= _MIN_RATE + self._background[polarity]:
                self._background[polarity] = _settle(self._background[polarity], surplus)
                continue
            if burst is None or (polarity == _OFF and burst.overtaken):
                burst = self._bursts[polarity] = Burst(now_us - 2 * TICK_US, self._ticks.grid)
            burst.add(cells[polarity], cells[1 - polarity], own, other)
            if (
                burst.depth > 0.5
                and burst.breadth > 0.7
                and not (self.light_changes and self.light_changes[-1] > burst.start_us)
            ):
                self.light_changes.append(now_us)
            if polarity == _OFF:
                yield from self._follow_fall(burst, now_us)
            elif self._open_t_us is None and self._noticeable(burst, _ON) and self._plausible(burst, _ON, now_us):
                self._open_t_us = self._find_start(burst)
                if self._closing:
                    self._closing.end(self._open_t_us)
            if (
                burst.breadth > 0.7
                and burst.depth >= self._min_depth(polarity)
                and not self._noticeable(burst, polarity)
            ):
                self._bursts[polarity] = None  # It began as local motion, and now the iris may have joined in.
            elif (
                burst.over(other, polarity == _ON and self._overdue(now_us))
                or (polarity == _ON and burst.steady)
                or self._stale(burst)
            ):
                self._bursts[polarity] = None
                self._background[polarity] = max(1.5 * surplus, min(own - other, own / 2))
                if polarity == _ON:
                    opened = None if burst.steady else self._end_rise(burst, now_us)
                    self._open_t_us = None
        yield from self._change(now_us, opened)

    def _change(self, now_us: int, opened: Cycle | None) -> Iterator[PhaseChange]:
        fall, closing = self._bursts[_OFF], self._closing
        if closing and self._open_t_us is None and now_us >= self._dark_until_us:
            if not self._believed(closing):
                self._mark_closing(None)  # The light only dimmed.
            if now_us >= self._dark_until_us + MAX_DARK_US and not self._dark:
                self._closing = None
        if self._open_t_us is not None:
            phase, since_us = Phase.OPENING, self._open_t_us
        elif closing and now_us < self._dark_until_us:
            phase, since_us = Phase.CLOSING, closing.since_us
        elif not opened and fall and self._noticeable(fall, _OFF) and self._plausible(fall, _OFF, now_us):
            phase, since_us = Phase.CLOSING, fall.start_us
        else:
            phase, since_us = Phase.MOTION, now_us
        if phase is not self.phase:
            self.phase = phase
            yield PhaseChange(now_us, phase, since_us, opened)

    def _min_depth(self, polarity: int) -> float:
        flicker = self.flicker.flicker
        return flicker.ripple if flicker and not (polarity == _ON and self._dark) else _MIN_DEPTH

    def _noticeable(self, burst: Burst, polarity: int) -> bool:
        if burst.depth < self._min_depth(polarity):
            return False
        # An opening begins with the highlights alone, enough if it is expected or no picture is at stake.
        highlights_suffice = polarity == _ON and (self._dark or not self.cycles)
        return highlights_suffice or burst.early_breadth >= _MIN_BREADTH

    def _plausible(self, burst: Burst, polarity: int, now_us: int) -> bool:
        """Whether to hold the picture for it, given what is known of this iris."""
        if (polarity == _ON and self._dark) or self._commands.explaining(_MOVES[polarity], now_us):
            return True
        if self._journal_rules(now_us):
            return False
        return not self._earlier or burst.rates[-1] > _MIN_PACE * self._earlier[-1].fall_rate

    def _overdue(self, now_us: int) -> bool:
        """Whether the opening has lasted longer than the closing and the dwell did."""
        open_t_us, closing = self._open_t_us, self._closing
        return bool(open_t_us and closing and self._dark and now_us - open_t_us > open_t_us - closing.since_us)

    def _journal_rules(self, t_us: int) -> bool:
        """It rules a move out only once the events have borne it out, so a wrong one loses no opening."""
        return self._borne_out and t_us < self._commands.complete_until_us

    def _stale(self, burst: Burst) -> bool:
        """Gives up on a burst that goes on without spreading, or on light that is only coming back."""
        if self._open_t_us is not None and self._earlier and not self._dark and self._bursts[_ON] is burst:
            usual = self._earlier[-1]
            if (
                burst.duration > 6 * usual.rise_time + 0.1
                and burst.depth < usual.depth / 2
                and not self._commands.explaining("opening", self._open_t_us)
            ):
                return True
        return burst.duration > 1.0 and burst.share < (0.02 if self._dark else 0.25) * burst.duration**0.5

    def _follow_fall(self, fall: Burst, now_us: int) -> Iterator[PhaseChange]:
        if self._open_t_us is not None or fall.duration < _MIN_CLOSING or not self._noticeable(fall, _OFF):
            return
        if fall.share < 0.3 or fall.breadth < 0.5 * fall.share or not self._plausible(fall, _OFF, now_us):
            return
        closing, command = self._closing, self._commands.explaining("closing", now_us)
        if not closing or (closing.burst is not fall and now_us >= self._dark_until_us) or closing.superseded_by(fall):
            if closing and now_us < self._dark_until_us:  # What was held for it is handed back.
                self.phase = Phase.MOTION
                yield PhaseChange(now_us, Phase.MOTION, now_us)
            earliest = self.cycles[-1].motion_t_us if self.cycles else 0
            since_us = max(fall.start_us, earliest, command.t_us - EARLIEST_US if command else 0)
            closing = self._closing = Closing(since_us, fall, fall.start_us > self._ticks.start_us + 5 * TICK_US)
            self._bursts[_ON], self._background[_ON] = None, 0.0
        self._mark_closing(closing.since_us)
        closing.commanded = closing.commanded or command
        self._dark_until_us = now_us + MAX_DARK_US
        if not self._believed(closing):
            usual_us = 0 if closing.switched else round(1.3 * self._earlier[-1].dark_us) or USUAL_DARK_US
            self._dark_until_us = max(now_us, closing.since_us + usual_us) + _GRACE_US

    def _believed(self, closing: Closing) -> bool:
        """Whether to wait for its opening for as long as any dwell lasts."""
        return bool(closing.commanded) or not self._earlier or self._earlier[-1].as_deep_as(closing)

    def _find_start(self, rise: Burst) -> int:
        """Walks back to where ON events left their floor, which OFF events running into the opening can hide."""
        recent = [self.rates[-back] for back in range(1, min(len(self.rates), _LOOK_BACK_TICKS) + 1)]
        floor = float(np.quantile([on for _, _, on in recent], 0.25))
        faint = 2 * floor + _MIN_RATE + 0.01 * recent[0][2]
        onset_us = recent[0][0]
        for t_us, _, on in recent:
            if on <= faint and (self._dark or t_us < rise.start_us):
                break
            if t_us < rise.start_us - 10 * TICK_US:
                break
            onset_us = t_us
        earliest = max(self._ticks.start_us, self.cycles[-1].motion_t_us if self.cycles else 0)
        return max(onset_us - _LEAD_US, earliest, self._closing.since_us if self._closing else 0)

    def _end_rise(self, rise: Burst, now_us: int) -> Cycle | None:
        open_t_us, closing, expected = self._open_t_us, self._closing, self._dark
        if open_t_us is None or rise.share < (0.15 if expected else 0.6):
            return None
        self._dark_until_us, self._bursts[_OFF], self._background[_OFF], self._closing = 0, None, 0.0, None
        self._mark_closing(None)
        if open_t_us == self._ticks.start_us and self._first_on_rate > 0.25 * rise.peak:
            self.passed_over.append(PassedOver(open_t_us, "the recording begins in it"))
            return None
        if rise.abrupt or rise.sweeping or rise.purity < (0.7 if expected else 0.85):
            return None
        commanded = bool(self._commands.explaining("opening", open_t_us) or (closing and closing.commanded))
        if not commanded and self._journal_rules(open_t_us):
            return None
        signature = Signature.of(rise, open_t_us, closing, commanded)
        if not commanded and (
            not made_by_iris(rise, open_t_us, closing, self._earlier) or self._refuted(signature, rise, closing)
        ):
            self.passed_over.append(PassedOver(open_t_us, "it looks more like a change of the room's light"))
            return None
        self._borne_out = commanded
        self._earlier.append(signature)
        self.signatures.append(signature)
        if self.cycles and closing:
            self.cycles[-1].close_t_us = closing.since_us
        self.cycles.append(Cycle(open_t_us, now_us, prior_close_t_us=closing.since_us if closing else None))
        return self.cycles[-1]

    def _refuted(self, signature: Signature, rise: Burst, closing: Closing | None) -> bool:
        """By the openings that follow it."""
        if not self._look_ahead or beyond_doubt(rise, closing) or any(map(signature.copies, self._earlier)):
            return False
        later = self._look_ahead(signature.t_us)
        if signature.t_us < self._commands.complete_until_us and any(one.commanded for one in later):
            return True  # They bear out a journal that has no such move.
        return stands_out(signature, rise.lagging, self._earlier, later)

    def _mark_closing(self, t_us: int | None) -> None:
        self._dark = t_us is not None
        if self.cycles:
            self.cycles[-1].close_t_us = t_us
