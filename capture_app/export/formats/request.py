"""What a format's writer is given."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from capture_app.analysis.analyser import Analysis
from capture_app.common.progress import Announce, Progress
from capture_app.common.wording import counted
from capture_app.export.cycle_reader import ANALYSING, CycleReader
from capture_app.reconstruction.method import Method, load_method
from capture_app.schema.labels import Labels
from capture_app.schema.outcome import Outcome
from capture_app.storage.source import Source


@dataclass(frozen=True)
class Options:
    product: str  # A format's name.
    mode: str = "full"
    fps: float = 30
    model: str = "compact"
    calibration: Path | None = None
    keyframe_every: int | None = None
    hdr: bool = False
    exposure: float = 0
    bayer: str | None = None
    include_bad_cycles: bool = False  # A folder of frames, and the fit, always do.
    include_rejected: bool = False  # Rejected cycles, and trimmed ends. Those two always do.
    time_unit: str | None = None
    topic: str | None = None
    at: str | None = None  # TRIGGERS, or a file of times.
    edge: str = "rising"
    channel: int | None = None
    start: float | None = None
    end: float | None = None
    gamma: float | None = None


@dataclass(frozen=True)
class Request:
    options: Options
    source: Source
    labels: Labels
    path: Path  # A file that does not exist yet, or an empty folder.
    progress: Progress
    announce: Announce
    threads: int

    @cached_property
    def method(self) -> Method:
        return load_method(self.options.model, self.threads, offline=True)

    @cached_property
    def analysis(self) -> Analysis:
        return Analysis(self.source, self.method).made(lambda share: self.progress(ANALYSING * share))

    def cycles(self) -> CycleReader:
        return CycleReader(self.source, self.method, self.labels, self.progress, self.options.include_bad_cycles)


def outcome_of(reader: CycleReader) -> Outcome:
    summary, damaged = counted(len(reader.kept), "cycle"), reader.damaged_spans(reader.kept)
    notes = [*map(str, reader.analysis.passed_over), *reader.selection.notes]
    return Outcome(summary=summary, left_out=reader.left_out, damaged=damaged, notes=notes)
