"""What the journal, or a live rig, says that the iris was told to do."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Literal

from capture_app.schema.damage import END_OF_TIME_US
from capture_app.schema.journal import JournalEntry
from capture_app.storage.source import Source

EARLIEST_US, LATEST_US = 100_000, 250_000  # How far a move may be seen before its command, and after its δt.
_RECENT = 12  # Entries. Those of a cycle are fewer.


class IrisCommands:
    """`entries` gives them in time order. Up to `complete_until_us`, there were no others.

    A live rig's may come late, but if it is `motorised`, no cycle comes before the first.
    """

    def __init__(
        self,
        entries: Callable[[], Sequence[JournalEntry]] = tuple,
        complete_until_us: int = -1,
        motorised: bool = False,
    ) -> None:
        self._entries, self.complete_until_us = entries, complete_until_us
        self._known_until_us = END_OF_TIME_US if motorised else complete_until_us

    def explaining(self, kind: Literal["closing", "opening"], t_us: int) -> JournalEntry | None:
        """The command, if any, that accounts for such a move at this time."""
        entries = self._entries()
        end = bisect_right(entries, t_us + EARLIEST_US, key=lambda entry: entry.t_us)
        for entry in reversed(entries[max(end - _RECENT, 0) : end]):
            if entry.kind == kind:
                seconds = entry.details["ramp_s"] + entry.details.get("delay_s", 0)
                return entry if t_us < entry.t_us + seconds * 1e6 + LATEST_US else None
        return None

    def none_before(self, t_us: int) -> bool:
        return t_us < min([self._known_until_us, *(entry.t_us for entry in self._entries()[:1])])


def commands_of(source: Source) -> IrisCommands:
    """A hand on a manual iris follows its cues too loosely to rule anything out."""

    @lru_cache(1)
    def moves_among(entries: int) -> list[JournalEntry]:  # The journal of a growing take gets longer.
        return sorted((one for one in source.journal if one.kind in ("closing", "opening")), key=lambda one: one.t_us)

    def moves() -> list[JournalEntry]:
        return moves_among(len(source.journal))

    if not source.take or source.take.lens.manual:
        return IrisCommands(moves)
    ended = source.growing or any(entry.kind == "end" for entry in source.journal)
    return IrisCommands(moves, END_OF_TIME_US if ended else max((one.t_us for one in moves()), default=-1))
