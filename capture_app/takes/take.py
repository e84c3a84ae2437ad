"""A take's folder."""

from datetime import datetime
from enum import StrEnum
from itertools import count
from pathlib import Path

from pydantic import BaseModel

from capture_app.capture.schedule import Schedule
from capture_app.stored import Stored
from drivers.cameras.base import CameraInfo
from drivers.lenses.base import LensInfo
from drivers.sim.rig import Simulation

EVENTS, METADATA, JOURNAL, CALIBRATION = "events.raw", "take.json", "journal.jsonl", "drift.json"


class Ending(StrEnum):
    UNFINISHED = "unfinished"  # Still recording, or cut off.
    COMPLETED = "completed"
    STOPPED = "stopped"  # Without the opening that closes its last window.
    FAILED = "failed"


class Verdict(BaseModel):
    good: bool
    faults: list[str] = []  # Reasons to shoot it again.
    warnings: list[str] = []

    def __str__(self) -> str:
        return " ".join(["Good." if self.good else "Reshoot.", *self.faults, *self.warnings])


class Take(Stored):
    app_version: str
    started: datetime
    camera: CameraInfo
    lens: LensInfo
    simulation: Simulation | None = None  # What a simulated camera was looking at.
    schedule: Schedule  # At the first opening. The journal has the changes.
    cycles_wanted: int | None
    clock_offset_us: int = 0  # The camera's running clock minus this file's: whole wraps.
    ending: Ending = Ending.UNFINISHED
    verdict: Verdict | None = None
    notes: str = ""


def new_folder(parent: Path, started: datetime) -> Path:
    """Creating the folder is what claims the name, so two recorders cannot get the same one."""
    for attempt in count(1):
        folder = parent / (f"take_{started:%Y%m%d_%H%M%S}" + (f"_{attempt}" if attempt > 1 else ""))
        try:
            folder.mkdir()
        except FileExistsError:
            continue
        break
    return folder
