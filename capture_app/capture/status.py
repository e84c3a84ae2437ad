"""What the capture engine tells the window and the command line."""

from dataclasses import dataclass
from pathlib import Path

from capture_app.capture.schedule import Schedule
from capture_app.keyframes.drift import DriftCalibration
from capture_app.takes.journal import Entry
from capture_app.takes.take import Ending, Verdict
from drivers.cameras.base import CameraInfo
from drivers.lenses.base import LensInfo


@dataclass(frozen=True)
class RigInfo:
    camera: CameraInfo
    lens: LensInfo
    calibration: DriftCalibration | None


@dataclass(frozen=True)
class TakeStatus:
    folder: Path
    recording: bool
    stopping: bool
    cycles: int
    cycles_wanted: int | None
    written_bytes: int
    ending: Ending
    verdict: Verdict | None  # Comes a little after the recording ends.


@dataclass(frozen=True)
class Status:
    schedule: Schedule
    wanted: Schedule  # In force from the next opening.
    cycling: bool
    fault: str | None
    backlog_us: int  # How far the stream is behind the host's clock.
    bytes_read: int
    commands: list[Entry]  # The latest lens commands, on the camera's running clock.
    takes: list[TakeStatus]  # The latest few, oldest first.
