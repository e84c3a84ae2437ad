"""Analyses a take while it is recorded. That gives its cycles' verdicts as they come, and its own when it ends."""

import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from capture_app.analysis.analyser import Analysis
from capture_app.analysis.damage import judge_cycles
from capture_app.analysis.pipeline import PipelineItem
from capture_app.analysis.recording_index import ScoredOpening
from capture_app.analysis.segmentation.segmenter import Cycle
from capture_app.common.allocator import release_freed_memory
from capture_app.quality.scoring import scored
from capture_app.schema.damage import END_OF_TIME_US, CycleVerdict
from capture_app.schema.journal import JournalEntry
from capture_app.storage.growing_take import GrowingTake
from drivers.errors import explain
from drivers.formats.events import Events
from drivers.worker import Worker

_POLL, _OPENINGS = 0.05, 40
_OVERDUE = 0.4  # Seconds after its ramp, by which an opening has shown if it ever will.


class LiveVerdicts(NamedTuple):
    cycles: tuple[CycleVerdict, ...] = ()  # The whole ones.
    fault: str = ""  # What has already spoilt the cycle under way.
    bad_in_a_row: int = 0  # As commanded, so that it also rises when the iris is stuck.
    openings: tuple[ScoredOpening, ...] = ()  # The latest few.
    failure: str = ""  # Why there will be no more.


def _due_us(opening: JournalEntry) -> float:
    return opening.t_us + 1e6 * (opening.details["ramp_s"] + opening.details.get("delay_s", 0) + _OVERDUE)


def _verdicts_at(analysis: Analysis, now_us: int) -> LiveVerdicts:
    commanded = [one.t_us for one in analysis.source.journal if one.kind == "opening" and _due_us(one) < now_us]
    due_us = max(commanded, default=-END_OF_TIME_US)
    damage = [one for one in analysis.damage if one.kind != "missed_opening" or one.start_us <= due_us]
    verdicts = judge_cycles([*analysis.cycles, Cycle(END_OF_TIME_US, END_OF_TIME_US)], damage)
    cycles, spoilers = verdicts[:-1], verdicts[-1].damage if verdicts else damage
    for cycle, closure in zip(cycles, analysis.closures, strict=False):
        cycle.closure_db = closure.db
    since_us = max((cycle.end_us for cycle in cycles if cycle.good), default=None)
    bad = max(len(commanded) - 1, 0) if since_us is None else sum(t_us > since_us for t_us in commanded)
    openings = tuple(one._replace(cycle=replace(one.cycle)) for one in analysis.scored_openings[-_OPENINGS:])
    return LiveVerdicts(tuple(cycles), spoilers[0].reason if spoilers else "", bad, openings)


class TakeFollower:
    """It reads the take's file on a thread of its own, so it misses nothing however far behind it falls."""

    def __init__(self, folder: Path, tell: Callable[[LiveVerdicts], None]) -> None:
        """That thread calls `tell` with each change."""
        self._tell, self._told = tell, LiveVerdicts()
        self._closed, self._abandoned = threading.Event(), False
        self._analysis: Analysis | None = None
        self._thread = Worker("analyser", lambda: self._run(folder), self._fail)

    def finish(self) -> Analysis | None:
        """Once the take is closed. Returns None if it must be analysed afresh."""
        self._closed.set()
        self._thread.join()
        return self._analysis if self._analysis and not self._analysis.source.changed() else None

    def close(self) -> None:
        self._abandoned = True
        self.finish()

    def _run(self, folder: Path) -> None:
        with suppress(InterruptedError):
            self._analysis = scored(GrowingTake(folder, lambda: self._closed.wait(_POLL)), watch=self._watch)

    def _watch(self, analysis: Analysis, item: PipelineItem) -> None:
        if self._abandoned:
            raise InterruptedError
        # The segmenter runs a packet ahead of the keyframes.
        settled = not isinstance(item, Events) and len(analysis.cycles) == len(analysis.blind_times)
        if settled and (live := _verdicts_at(analysis, item.t_us)) != self._told:  # type: ignore[union-attr]
            self._told = live
            release_freed_memory()
            self._tell(live)

    def _fail(self, error: BaseException) -> None:
        self._tell(self._told._replace(failure=explain(error)))
