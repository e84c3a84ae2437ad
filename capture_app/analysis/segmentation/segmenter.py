"""Splits a stream into opening, motion and closing as it arrives."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Literal, NamedTuple

import numpy as np

from capture_app.analysis.segmentation.burst import DENSE, DOMINANCE, Burst
from capture_app.analysis.segmentation.commands import EARLIEST_US, IrisCommands
from capture_app.analysis.segmentation.darkening import MAX_DARK_US, Darkening
from capture_app.analysis.segmentation.evidence import Rise, measure
from capture_app.analysis.segmentation.flicker import WINDOW_TICKS, FlickerMeter
from capture_app.analysis.segmentation.ticks import TICK, TICK_US, TickCounter
from capture_app.schema.journal import JournalEntry
from drivers.formats.events import EventPacket, Size

_OFF, _ON = 0, 1
_LOOK_BACK_TICKS = 100
_LEAD_US = 12_000  # No event marks the iris's start: the brightest pixels follow it by 5 to 40 ms.
_MIN_RATE, _MIN_DEPTH, _MIN_BREADTH = 0.15, 0.015, 0.3
_MIN_PACE = 0.1  # Of the last closing's mean rate. Anything slower is a cloud.
_USUAL_DARK, _GRACE_US = 0.25, 40_000
_COMMANDED, _CLOSING_COMMANDED, _BEFORE_COMMANDS = 10.0, 4.0, -5.0  # The journal's part of a rise's log odds.
_DOUBTFUL = 4.0  # Log odds that are nearer to 0 than this.
_WORTH_NAMING = -10.0  # Below these odds, a rise is plainly a hand or a pan.

NextOpenings = Callable[[int], Sequence[Rise]]  # Those that follow a time.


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


class Segmenter:
    """It holds the picture from the first sign of a burst, and judges a rise by its `Rise.log_odds` once it is over."""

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
        self.openings: list[Rise] = []  # One for each cycle.
        self.passed_over: list[PassedOver] = []
        self.phase = Phase.MOTION
        self.rates: deque[tuple[int, float, float]] = deque(maxlen=max(round(history / TICK), _LOOK_BACK_TICKS))
        self.flicker = FlickerMeter()
        self.light_changes: deque[int] = deque(maxlen=256)  # When the whole picture changed one way, iris or not.
        self._commands, self._look_ahead = commands or IrisCommands(), look_ahead
        self._near_misses: deque[Rise] = deque(maxlen=1)
        self._obeyed: JournalEntry | None = None  # The command that the latest opening followed, if any did.
        self._ticks, self._pixels = TickCounter(size), size.pixels
        self._areas = self._ticks.cell_pixels.ravel() / size.pixels
        self._window = np.zeros((WINDOW_TICKS - 1, 2, len(self._areas)), np.int32)
        self._start_us, self._first_on_rate = -1, 0.0
        self._flickering = False
        self._bursts: list[Burst | None] = [None, None]
        self._background = [0.0, 0.0]  # Each polarity's usual surplus, from leak, hot pixels or slow pixels settling.
        self._open_t_us: int | None = None
        self._fall: Darkening | None = None  # The latest that no rise has followed yet.
        self._closed = False  # Whether it is taken for the iris.
        self._held_until_us = 0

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
        return [change for block in self._ticks.feed(packet) for change in self.feed_counts(*block)]

    def feed_counts(self, start_us: int, counts: np.ndarray) -> list[PhaseChange]:
        """Takes a block from a `TickCounter`, in place of the events."""
        changes: list[PhaseChange] = []
        padded = np.concatenate([self._window, counts])
        self._window = padded[len(counts) :]
        raw = counts.sum(axis=2, dtype=np.int32) / (self._pixels * TICK)
        if self._start_us < 0:
            self._start_us = max(self._ticks.start_us, start_us)
            self._first_on_rate = raw[0, _ON] * TICK_US / (start_us + TICK_US - self._start_us)
        for run in self.flicker.feed(start_us, raw):
            times = range(start_us + run.start * TICK_US, start_us + run.stop * TICK_US, TICK_US)
            history = list(zip(times, *raw[run].T.tolist(), strict=True))
            changes += self._follow(history, padded[run.start : run.stop + WINDOW_TICKS - 1])
        return changes

    def finish(self) -> list[PhaseChange]:
        """Accepts an opening that the stream's end cut short, if enough of it is there."""
        rise = self._bursts[_ON]
        opened = self._end_rise(rise, max(self.clock_us, self.rates[-1][0]) + 1) if rise else None
        return [PhaseChange(opened.motion_t_us, Phase.MOTION, opened.motion_t_us, opened)] if opened else []

    def _follow(self, history: list[tuple[int, float, float]], padded: np.ndarray) -> Iterator[PhaseChange]:
        """`padded` has the counts for these ticks, after those that fill the first one's window."""
        flicker = self.flicker.flicker
        if flicker and not self._flickering:  # Whatever seemed to be under way was its ripple.
            self._bursts[_ON], self._background[_ON], self._open_t_us = None, 0.0, None
            self._forget_fall()
        self._flickering = flicker is not None
        per_pixel = None  # Most ticks are calm, and need no more than their rates.
        totals = self._smoothed(padded if flicker else padded.sum(axis=2, dtype=np.int32, keepdims=True)).sum(axis=2)
        for tick, rates in enumerate((totals / (self._pixels * TICK)).tolist()):
            self.rates.append(history[tick])
            now_us, opened = history[tick][0] + TICK_US, None
            if self._fall:
                self._fall.add(rates[_OFF] - rates[_ON])
            for polarity in (_OFF, _ON):
                own, other, burst = rates[polarity], rates[1 - polarity], self._bursts[polarity]
                surplus, background = max(own - DOMINANCE * other, 0.0), self._background[polarity]
                if burst is None and surplus <= _MIN_RATE + background:
                    self._background[polarity] += TICK * (1.5 * surplus - background)
                    continue
                if burst is None or (polarity == _OFF and burst.overtaken):
                    burst = self._bursts[polarity] = Burst(now_us - 2 * TICK_US, self._areas)
                cells, net, breadths = per_pixel = per_pixel or self._per_pixel(self._smoothed(padded))
                burst.add(own, other, cells[tick], net[tick, polarity], breadths[tick][polarity])
                yield from self._follow_burst(burst, polarity, now_us)
                if burst.idle or burst.over(other, polarity == _ON and self._overdue(now_us)):
                    self._bursts[polarity] = None
                    self._background[polarity] = max(1.5 * surplus, min(own - other, own / 2))
                    if polarity == _ON:
                        opened, self._open_t_us = self._end_rise(burst, now_us), None
            if change := self._change(now_us, opened):
                yield change

    def _smoothed(self, padded: np.ndarray) -> np.ndarray:
        shifted = [padded[shift : shift + len(padded) - WINDOW_TICKS + 1] for shift in range(WINDOW_TICKS)]
        if flicker := self.flicker.flicker:
            return flicker.cancelled(sum(map(np.multiply, flicker.window(), shifted), np.zeros(())))
        return sum(shifted[1:], shifted[0]) / WINDOW_TICKS

    def _per_pixel(self, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray, list[list[float]]]:
        """By tick and polarity: each cell's events and net events, and the share of the picture that takes part."""
        cells = counts / self._ticks.cell_pixels.ravel()
        net = cells - cells[:, ::-1]
        means = (np.maximum(net, 0) * self._areas).sum(axis=2, keepdims=True)
        return cells, net, ((net > 0.2 * means) * self._areas).sum(axis=2).tolist()

    def _follow_burst(self, burst: Burst, polarity: int, now_us: int) -> Iterator[PhaseChange]:
        noted = self.light_changes and self.light_changes[-1] > burst.start_us
        if burst.depth > 0.5 and burst.breadth > 0.7 and not noted:
            self.light_changes.append(now_us)
        if self._open_t_us is not None or not self._may_be_iris(burst, polarity, now_us):
            return
        if polarity == _ON:
            self._open_t_us = self._find_start(burst)
        elif burst.share >= 0.3:
            yield from self._follow_fall(burst, now_us)

    def _change(self, now_us: int, opened: Cycle | None) -> PhaseChange | None:
        burst, fall = self._bursts[_OFF], self._fall
        if fall and self._open_t_us is None and now_us >= self._held_until_us:
            if not self._like_a_closing(fall):
                self._mark_closing(None)  # The light only dimmed.
            if now_us >= self._held_until_us + MAX_DARK_US and not self._closed:
                self._fall = None
        if self._open_t_us is not None:
            phase, since_us = Phase.OPENING, self._open_t_us
        elif fall and now_us < self._held_until_us:
            phase, since_us = Phase.CLOSING, fall.since_us
        elif not opened and burst and self._may_be_iris(burst, _OFF, now_us):
            phase, since_us = Phase.CLOSING, burst.start_us
        else:
            phase, since_us = Phase.MOTION, now_us
        before, self.phase = self.phase, phase
        return None if phase is before else PhaseChange(now_us, phase, since_us, opened)

    def _may_be_iris(self, burst: Burst, polarity: int, now_us: int) -> bool:
        """Whether to hold the picture for it."""
        if burst.depth < (flicker.ripple if (flicker := self.flicker.flicker) else _MIN_DEPTH):
            return False
        # An opening begins with the highlights alone, enough if it is expected or no picture is at stake.
        if polarity == _ON and (self._closed or not self.cycles):
            return True
        if burst.early_breadth < _MIN_BREADTH:
            return False
        if self._command("opening" if polarity == _ON else "closing", now_us):
            return True
        if self._journal_excludes(now_us):
            return False
        last = self.openings[-1] if self.openings else None
        return not (last and last.dark) or burst.rates[-1] > _MIN_PACE * last.fall_depth / last.dark

    def _command(self, kind: Literal["closing", "opening"], t_us: int) -> JournalEntry | None:
        """One command explains one move."""
        entry = self._commands.explaining(kind, t_us)
        return None if entry and self._obeyed and entry.t_us <= self._obeyed.t_us else entry

    def _journal_excludes(self, t_us: int) -> bool:
        """Only once an opening has confirmed it, so that a journal on the wrong clock loses no opening."""
        return self._obeyed is not None and t_us < self._commands.complete_until_us

    def _overdue(self, now_us: int) -> bool:
        """Whether the opening has lasted longer than the closing and the dwell did."""
        if not (self._open_t_us and self._fall and self._closed):
            return False
        dark_us = max(self._open_t_us - self._fall.since_us, 0 if self._fall.start_seen else 1e6 * _USUAL_DARK)
        return now_us - self._open_t_us > dark_us

    def _follow_fall(self, burst: Burst, now_us: int) -> Iterator[PhaseChange]:
        fall, command = self._fall, self._command("closing", now_us)
        held = now_us < self._held_until_us
        if not fall or (fall.burst is not burst and not held) or fall.superseded_by(burst):
            if fall and held:  # What was held for it is handed back.
                self.phase = Phase.MOTION
                yield PhaseChange(now_us, Phase.MOTION, now_us)
            since_us = max(burst.start_us, self._hold_start_us, command.t_us - EARLIEST_US if command else 0)
            fall = self._fall = Darkening(since_us, burst, burst.start_us > self._start_us + WINDOW_TICKS * TICK_US)
            self._bursts[_ON], self._background[_ON] = None, 0.0
        self._mark_closing(fall.since_us)
        fall.commanded = fall.commanded or command
        self._held_until_us = now_us + MAX_DARK_US
        if not self._like_a_closing(fall):
            usual_us = round(1.3e6 * (self.openings[-1].dark or _USUAL_DARK))
            self._held_until_us = max(now_us, fall.since_us + usual_us) + _GRACE_US

    def _like_a_closing(self, fall: Darkening) -> bool:
        """Whether to wait for its opening for as long as any dwell lasts."""
        if fall.commanded or not self.openings:
            return True
        return fall.depth > max(0.75 * self.openings[-1].fall_depth, DENSE) and fall.suddenness < 0.7

    @property
    def _hold_start_us(self) -> int:
        return self.cycles[-1].motion_t_us if self.cycles else 0

    def _find_start(self, rise: Burst) -> int:
        """Walks back to where ON events left their floor, which OFF events running into the opening can hide."""
        recent = [self.rates[-back] for back in range(1, min(len(self.rates), _LOOK_BACK_TICKS) + 1)]
        floor = sorted(on for _, _, on in recent)[len(recent) // 4]
        faint, onset_us = 2 * floor + _MIN_RATE + 0.01 * recent[0][2], recent[0][0]
        for t_us, _, on in recent:
            if t_us < rise.start_us - 10 * TICK_US or (on <= faint and (self._closed or t_us < rise.start_us)):
                break
            onset_us = t_us
        return max(onset_us - _LEAD_US, self._start_us, self._fall.since_us if self._fall else self._hold_start_us)

    def _end_rise(self, burst: Burst, now_us: int) -> Cycle | None:
        t_us, fall = self._open_t_us, self._fall
        if t_us is None or burst.share < (0.15 if self._closed else 0.6):
            return None
        self._forget_fall()
        if t_us == self._start_us and self._first_on_rate > 0.25 * burst.peak:
            self.passed_over.append(PassedOver(t_us, "the recording begins in it"))
            return None
        own_command = self._command("opening", t_us)
        command = own_command or (fall.commanded if fall else None)
        if not command and self._journal_excludes(t_us):
            return None
        rise = measure(burst, t_us, fall, self._ticks.cell_pixels, (t_us - self._start_us) / 1e6, not self.cycles)
        prior = _COMMANDED if own_command else _CLOSING_COMMANDED if command else 0.0
        if not self._is_opening(rise, prior or _BEFORE_COMMANDS * self._commands.none_before(t_us)):
            return None
        self._obeyed = command
        self.openings.append(rise)
        since_us = fall.since_us if fall else None
        if self.cycles:
            self.cycles[-1].close_t_us = since_us
        self.cycles.append(Cycle(t_us, now_us, prior_close_t_us=since_us))
        return self.cycles[-1]

    def _is_opening(self, rise: Rise, prior: float) -> bool:
        # Until the iris is known, rises that repeat one that was narrowly passed over are accepted on its strength.
        earlier = self.openings[-3:] if len(self.openings) > 1 else sorted([*self.openings, *self._near_misses])
        odds = at_first = rise.log_odds(earlier)
        if self._look_ahead and abs(odds + prior) < _DOUBTFUL:
            odds = rise.log_odds([*earlier, *self._look_ahead(rise.t_us)])
        if odds + prior <= 0 and at_first > _WORTH_NAMING:
            reason = "no command explains it" if odds > 0 else "it looks more like a change of the room's light"
            self.passed_over.append(PassedOver(rise.t_us, reason))
            if rise.fall_depth and -_DOUBTFUL / 2 < odds <= 0:
                self._near_misses.append(rise)
        return odds + prior > 0

    def _forget_fall(self) -> None:
        self._held_until_us, self._bursts[_OFF], self._background[_OFF], self._fall = 0, None, 0.0, None
        self._mark_closing(None)

    def _mark_closing(self, t_us: int | None) -> None:
        self._closed = t_us is not None
        if self.cycles:
            self.cycles[-1].close_t_us = t_us
