"""A take's folder."""

import zlib
from datetime import datetime
from enum import StrEnum
from itertools import groupby
from pathlib import Path
from typing import Annotated, Self

from pydantic import BaseModel, Field, StringConstraints

from capture_app.schema.damage import CycleVerdict, Damage
from capture_app.schema.devices import StoredCamera, StoredLens, StoredSimulation
from capture_app.schema.json_file import VersionedJson, only_additions
from capture_app.schema.schedule import Schedule
from capture_app.schema.scores import OpeningScores

EVENTS, METADATA, JOURNAL, CALIBRATION = "events.raw", "take.json", "journal.jsonl", "drift.json"
THUMBNAILS = "thumbnails"
LOCK, RESERVE = ".recording", ".reserve"  # Only while it is being recorded.

_FileName = Annotated[str, StringConstraints(pattern=r"^(journal\.jsonl|drift(-[0-9]+)?\.json)$")]


def calibration_name(index: int) -> str:
    """A take holds a copy of each drift calibration that came into force, in their order."""
    return f"drift-{index + 1}.json" if index else CALIBRATION


def calibration_files(folder: Path) -> list[Path]:
    return [path for path in (folder / CALIBRATION, *sorted(folder.glob("drift-[0-9]*.json"))) if path.exists()]


def text_checksum(path: Path) -> str:
    """A copy may have changed the line ends."""
    crc = 0
    with path.open("rb") as file:
        while piece := file.read(1 << 20):
            crc = zlib.crc32(piece.replace(b"\r", b""), crc)
    return f"{crc:08x}"


class Ending(StrEnum):
    UNFINISHED = "unfinished"  # Still recording, or cut off.
    COMPLETED = "completed"
    STOPPED = "stopped"  # Without the opening that closes its last window.
    FAILED = "failed"


class Verdict(BaseModel):
    good: bool
    faults: list[str] = []  # Reasons to shoot it again.
    warnings: list[str] = []
    seconds: float = 0.0
    file_bytes: int | None = None  # Of the events that were judged.
    openings: list[OpeningScores] = []
    damage: list[Damage] = []
    cycles: list[CycleVerdict] = []  # Format 1 stored none.

    @property
    def bad_cycles(self) -> list[CycleVerdict]:
        return [cycle for cycle in self.cycles if not cycle.good]

    def __str__(self) -> str:
        runs = [list(run) for good, run in groupby(self.cycles, lambda cycle: cycle.good) if good]
        spans = ", ".join(str(run[0].index) + f" to {run[-1].index}" * (len(run) > 1) for run in runs)
        whole = [f"Whole cycles: {spans}."] if runs and not self.good else []
        return " ".join(["Good." if self.good else "Reshoot.", *self.faults, *whole, *self.warnings])


class Take(VersionedJson):
    MIGRATIONS = (only_additions, only_additions)  # Format 3 added file_checksums and autofocus_sharpness.

    app_version: str
    started: datetime
    camera: StoredCamera
    lens: StoredLens
    simulation: StoredSimulation | None = None  # What a simulated camera was looking at.
    schedule: Schedule  # At the first opening. The journal has the changes.
    cycles_wanted: int | None
    good_cycles_wanted: int | None = None  # In place of that, if it was to go on until so many were good.
    clock_offset_us: int = 0  # The camera's running clock minus this file's: whole wraps.
    checksummed: bool = False  # Whether it was recorded with checksums.
    file_checksums: dict[_FileName, str] = Field(default_factory=dict)  # Of the journal and the calibrations.
    autofocus_sharpness: float | None = None  # What autofocus reached, if it ran shortly before.
    ending: Ending = Ending.UNFINISHED
    verdict: Verdict | None = None

    @classmethod
    def of(cls, folder: Path) -> Self:
        """A verdict holds only for the file that it was given to, and a copy may have been cut short."""
        take, size = cls.load(folder / METADATA), (folder / EVENTS).stat().st_size
        if take.verdict and (fault := take.size_fault(size)):
            take.verdict.good = False
            if size < (take.verdict.file_bytes or 0):
                take.verdict.cycles = []  # Only reading it can tell which are left.
            take.verdict.faults.append(fault)
        return take

    def size_fault(self, size: int) -> str | None:
        if self.verdict and self.verdict.file_bytes not in (None, size):
            return f"{EVENTS} has {size:,} bytes, and had {self.verdict.file_bytes:,}. Copy it again."
        return None
