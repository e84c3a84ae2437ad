"""What the capture engine tells the window and the command line."""

import math
from dataclasses import dataclass
from pathlib import Path

from capture_app.acquisition.iris_scheduler import IrisScheduler, IrisState
from capture_app.schema.drift import DriftConditions
from capture_app.schema.journal import JournalEntry
from capture_app.schema.schedule import Schedule
from capture_app.schema.take import Ending, Verdict
from drivers.cameras.base import CameraInfo
from drivers.lenses.base import LensHealth, LensInfo


@dataclass(frozen=True)
class TakeStatus:
    folder: Path
    recording: bool
    stopping: bool
    cycles: int
    cycles_wanted: int | None
    written_bytes: int
    ending: Ending
    closed: bool  # Comes a little after the recording ends.
    good_cycles_wanted: int | None = None
    last_hold: bool = False  # No closing is to come.
    t_us: int | None = None  # Now, on the take's own clock, while it is being recorded.
    clock_offset_us: int = 0  # The camera's running clock minus the take's.
    verdict: Verdict | None = None  # The engine gives none: whoever judges the take fills it in.


@dataclass(frozen=True)
class CommandedOpening:
    """An opening."""

    t_us: int  # On the camera's running clock.
    schedule: Schedule
    ramp: float
    focus: int | None = None  # The focus motor's position.


@dataclass(frozen=True)
class CaptureStatus:
    camera: CameraInfo
    lens: LensInfo
    camera_celsius: float | None
    lens_health: LensHealth | None
    schedule: Schedule
    wanted: Schedule  # In force from the next opening.
    cycling: bool
    cue: str | None  # What the hand on a manual iris should be doing.
    fault: str | None
    warnings: list[str]
    backlog_us: int  # How far the stream is behind the host's clock.
    commands: list[JournalEntry]  # The latest lens commands, on the camera's running clock.
    openings: list[CommandedOpening]  # The latest few.
    bytes_per_second: float  # Over the latest whole cycles.
    takes: list[TakeStatus]  # The latest few, oldest first.
    until_closing: float = math.inf  # Seconds. It is 0 in the blind time.

    def conditions(self, schedule: Schedule) -> DriftConditions:
        return DriftConditions.of(self.camera, self.lens, schedule.aperture, schedule.speed)

    def conditions_at(self, t_us: int) -> DriftConditions:
        """Of the latest opening by then."""
        schedules = [commanded.schedule for commanded in self.openings if commanded.t_us <= t_us]
        return self.conditions(schedules[-1] if schedules else self.schedule)


def rig_warnings(camera: CameraInfo, lens: LensInfo) -> list[str]:
    warnings = [] if camera.usb3 else ["The camera is on a USB 2 link."]
    warnings += ["The TRAIL filter is on, which costs motion detail."] * bool(camera.settings.trail_ms)
    return warnings if lens.travel.calibrated or lens.manual else [*warnings, "The iris is uncalibrated."]


def cue(scheduler: IrisScheduler) -> str:
    if scheduler.state is IrisState.OPEN:
        spare_time = max(scheduler.spare_time, 0)
        return f"Hold: close in {math.ceil(spare_time)}" if math.isfinite(spare_time) else "Leave it open"
    return "OPEN the iris" if scheduler.state is IrisState.OPENING else "CLOSE the iris"
