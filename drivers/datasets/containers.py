"""What the readers of containers share: they get events from a library, and cannot trust them."""

from abc import abstractmethod
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numba import njit

from drivers.datasets.time_units import UNITS_US
from drivers.errors import FormatError, UserError
from drivers.formats.events import TRIGGER, EventPacket, Events, Loss, LossKind, Size
from drivers.formats.header import MAX_SIDE
from drivers.formats.reader import Bookmark, EventReader
from drivers.formats.stale import stale_events, stale_note
from drivers.prefetch import prefetch

CHUNK_EVENTS = 1 << 17
MAX_GAP_US = 3_600_000_000  # A longer silence is a corrupt time, and would take hours to play through.
NO_PIXEL = 0xFFFF
MIN_GAMMA, MAX_GAMMA = 0.1, 10

_STEP_BACK_US = 65_000  # Sensors reorder their events by far less.
_MAX_STEPS_BACK = 20  # In one chunk.


@dataclass(frozen=True)
class ReadOptions:
    """What only the user may know about a file."""

    time_unit: str | None = None
    topic: str | None = None  # Of a bag's events.
    gamma: float | None = None  # Of its frames.

    def __post_init__(self) -> None:
        if self.time_unit is not None and self.time_unit not in UNITS_US:
            raise UserError(f"The time unit must be s, ms, us or ns, not '{self.time_unit}'.")
        if self.gamma is not None and not MIN_GAMMA <= self.gamma <= MAX_GAMMA:
            raise UserError(f"The gamma must be {MIN_GAMMA} to {MAX_GAMMA}, not {self.gamma}. Linear frames have 1.")


class Unreadable(Exception):
    """A reader can get no further. What came before is sound."""

    def refusal(self, path: Path) -> FormatError:
        """For when nothing came before."""
        return FormatError(f"Cannot read {path}: {self}. Restore it from a copy.")


def make_events(t_us: np.ndarray, x: np.ndarray, y: np.ndarray, polarity: np.ndarray) -> Events:
    """Takes columns of any number type, with OFF as 0 or as -1."""
    return Events(np.require(t_us, np.int64, ["C", "W", "A"]), _pixels(x), _pixels(y), (polarity > 0).view(np.uint8))


def _pixels(side: np.ndarray) -> np.ndarray:
    if side.dtype != np.uint16 and not 0 <= side.min(initial=0) <= side.max(initial=0) <= MAX_SIDE:
        side = np.where((side > -1) & (side <= np.int64(NO_PIXEL)), side, np.int64(NO_PIXEL))
    return np.require(side, np.uint16, ["C", "W", "A"])


def make_triggers(t_us: np.ndarray, rising: np.ndarray, channel: np.ndarray) -> np.ndarray:
    triggers = np.empty(len(t_us), TRIGGER)
    triggers["t"], triggers["rising"], triggers["channel"] = t_us, rising > 0, channel
    return triggers


def make_packet(events: Events, *triggers: np.ndarray) -> EventPacket:
    return EventPacket(events, np.concatenate([np.empty(0, TRIGGER), *triggers], dtype=TRIGGER), -1)


@njit(nogil=True, cache=True)
def _check_times(ts: np.ndarray, previous: int) -> tuple[int, int, int]:
    """Mends a lone corrupt time in place. Returns how many times are usable, how many of those were out of order, and
    the time from which they first stepped back for good, or -1."""
    jumps, back_from, steady = 0, -1, True
    for index in range(1, len(ts)):  # Without a branch, this is several times as quick as the loop below.
        steady &= (np.uint64(ts[index] - ts[index - 1] + _STEP_BACK_US) <= 2 * _STEP_BACK_US) & (ts[index] >= 0)
    if steady and len(ts) and previous >= 0 and ts[0] >= 0 and abs(ts[0] - previous) <= _STEP_BACK_US:
        return len(ts), jumps, back_from
    for index in range(len(ts)):
        t = ts[index]
        if previous >= 0 and not previous - _STEP_BACK_US <= t <= previous + _STEP_BACK_US:
            following = ts[min(index + 1, len(ts) - 1)]
            if following >= previous - _STEP_BACK_US and (t < previous or following < t - _STEP_BACK_US):
                t = ts[index] = previous
                jumps += 1
            elif not previous - MAX_GAP_US < t < previous + MAX_GAP_US:
                return index, jumps, back_from
            elif t < previous:
                jumps, back_from = jumps + 1, previous if back_from < 0 else back_from
        if t < 0:
            return index, jumps, back_from
        previous = t
    return len(ts), jumps, back_from


class ContainerReader(EventReader):
    end = 1  # The offset of the last bookmark.
    usual_size: Size | None = None  # Of its format's sensor. Events that span just this need not all be looked at.

    @abstractmethod
    def _packets(self, start: Bookmark) -> Iterator[tuple[EventPacket, int]]:
        """Yields what follows `start`, unchecked, each with the offset of its end. May raise Unreadable."""

    def read(self, start: Bookmark | None = None) -> Iterator[tuple[EventPacket, Bookmark]]:
        return prefetch(self._checked(start or Bookmark()))

    def progress(self, place: Bookmark) -> float:
        return min(place.offset / max(self.end, 1), 1)

    def extent(self) -> Size:
        """The smallest sensor that holds every event."""
        width = height = 0
        with suppress(Unreadable):
            for x, y in self._coordinates():
                # NO_PIXEL wraps round to nothing.
                width = max(width, int((x + np.uint16(1)).max(initial=0)))
                height = max(height, int((y + np.uint16(1)).max(initial=0)))
                if (width, height) == self.usual_size:
                    break
        return Size(width, height)

    def set_size(self, stated: Size | None) -> None:
        """Without a stated size, the sensor is taken to end where the events do."""
        self.size = stated or self.extent()
        if not stated and not self.size.pixels:
            next(self._checked(Bookmark()), None)  # It names the damage, if that is the cause.
            raise FormatError(f"{self.path} holds neither events nor a sensor size.")
        if not 0 < min(self.size) <= max(self.size) <= MAX_SIDE:
            raise FormatError(f"The events of {self.path} span {self.size} pixels. Each side must be 1 to {MAX_SIDE}.")

    def _coordinates(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        return ((packet.events.x, packet.events.y) for packet, _ in self._packets(Bookmark()))

    def _checked(self, start: Bookmark) -> Iterator[tuple[EventPacket, Bookmark]]:
        clock_us, fresh = start.t_us, not start.offset
        try:
            for packet, offset in self._packets(start):
                events = packet.events
                if fresh and len(events):
                    fresh = False
                    if stale := stale_events(events.t):
                        self.note(stale_note(stale))
                        events = events[stale:]
                usable, jumps, back_from = _check_times(events.t, clock_us)
                if jumps > _MAX_STEPS_BACK:
                    raise FormatError(
                        f"The events of {self.path} are not in time order. It is damaged, or needs sorting by time, or "
                        "its columns are not t, x, y and p."
                    )
                if usable or not len(events):
                    clock_us = max(int(events.t[usable - 1]) if usable else clock_us, packet.until_us)
                    if back_from >= 0:
                        disorder = Loss(LossKind.DISORDER, back_from, max(clock_us, back_from) + 1)
                        packet = replace(packet, losses=(*packet.losses, disorder))
                    checked = replace(packet, until_us=clock_us, time_jumps=packet.time_jumps + jumps)
                    yield self._on_sensor(checked, events[:usable]), Bookmark(offset, clock_us)
                if usable < len(events):
                    raise Unreadable(f"its time leaps to {events.t[usable] / 1e6:.6g} s")
        except Unreadable as error:
            if clock_us < 0:
                raise error.refusal(self.path) from None
            self.note(f"It cannot be read after {clock_us / 1e6:.6f} s: {error}.")
            rest = Loss(LossKind.UNREADABLE, clock_us, clock_us + 1)
            packet = replace(make_packet(Events.allocate()), until_us=clock_us, losses=(rest,))
            yield packet, Bookmark(self.end, clock_us)

    def _on_sensor(self, packet: EventPacket, events: Events) -> EventPacket:
        width, height = self.size
        if events.x.max(initial=0) < width and events.y.max(initial=0) < height:
            return replace(packet, events=events)
        kept = events[(events.x < width) & (events.y < height)]
        return replace(packet, events=kept, out_of_range=packet.out_of_range + len(events) - len(kept))
