"""Cycle verdicts from a take's file while it is still being written, by the rules of the final verdict."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from capture_app.analysis.damage import judge_cycles
from capture_app.analysis.recording_index import RecordingIndex
from capture_app.analysis.segmentation.commands import IrisCommands
from capture_app.analysis.segmentation.segmenter import Cycle, Phase, Segmenter
from capture_app.common.progress import Progress
from capture_app.schema.damage import END_OF_TIME_US, CycleVerdict
from capture_app.schema.journal import JournalEntry, read_journal
from capture_app.schema.take import EVENTS, JOURNAL
from capture_app.storage.source import Source
from drivers.formats.events import EventPacket
from drivers.formats.evt3 import Evt3Decoder
from drivers.formats.files import CHUNK_BYTES
from drivers.formats.header import read_header
from drivers.formats.reader import Bookmark

_LOOK_EVERY_US = 250_000
_OVERDUE = 0.4  # Seconds after its ramp, by which an opening has shown if it ever will.


class LiveVerdicts(NamedTuple):
    cycles: list[CycleVerdict]  # The whole ones.
    fault: str  # What has already spoilt the cycle under way.
    bad_in_a_row: int  # As commanded, so that it also rises when the iris is stuck.


class _GrowingSource(Source):
    def __init__(self, take: Path, pause: Callable[[int], None]) -> None:
        super().__init__(take)
        self._pause = pause

    def read(
        self, progress: Progress | None = None, start: Bookmark | None = None
    ) -> Iterator[tuple[EventPacket, Bookmark]]:
        decoder = Evt3Decoder(self.file.size)
        with (self.path / EVENTS).open("rb") as file:
            read_header(file)
            while True:
                if data := file.read(CHUNK_BYTES):
                    packet = decoder.feed(data)
                    yield self.roi.crop(packet) if self.roi else packet, Bookmark()
                self._pause(os.fstat(file.fileno()).st_size - file.tell() if len(data) == CHUNK_BYTES else 0)


def _due_us(opening: JournalEntry) -> float:
    return opening.t_us + 1e6 * (opening.details["ramp_s"] + opening.details.get("delay_s", 0) + _OVERDUE)


def follow(take: Path, pause: Callable[[int], None]) -> Iterator[LiveVerdicts]:
    """Ends only when `pause` raises. That is called after each read, with the number of bytes left to read."""
    journal: list[JournalEntry] = []
    source, journal_bytes, commands = _GrowingSource(take, pause), 0, IrisCommands(lambda: journal)
    index, segmenter, due_us, known = RecordingIndex(source), Segmenter(source.size, commands=commands), 0, 0
    for _ in index.check_openings(segmenter):
        if len(index.cycles) == known and (segmenter.clock_us < due_us or segmenter.phase is Phase.OPENING):
            continue
        now_us, known = segmenter.clock_us, len(index.cycles)
        due_us = now_us + _LOOK_EVERY_US
        if journal_bytes != (journal_bytes := (take / JOURNAL).stat().st_size):
            journal = read_journal(take / JOURNAL)
        source.journal = [entry for entry in journal if entry.kind != "opening" or _due_us(entry) < now_us]
        verdicts = judge_cycles([*index.cycles, Cycle(END_OF_TIME_US, END_OF_TIME_US)], damage := index.damage)
        cycles, spoilers = verdicts[:-1], verdicts[-1].damage if verdicts else damage
        since_us = max((cycle.end_us for cycle in cycles if cycle.good), default=None)
        commanded = [entry.t_us for entry in source.journal if entry.kind == "opening"]
        bad = max(len(commanded) - 1, 0) if since_us is None else sum(t_us > since_us for t_us in commanded)
        yield LiveVerdicts(cycles, spoilers[0].reason if spoilers else "", bad)
