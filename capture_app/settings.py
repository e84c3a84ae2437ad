"""What the window remembers."""

from dataclasses import replace
from pathlib import Path
from typing import Literal

from pydantic import Field

from capture_app.capture.engine import IDLE_MINUTES
from capture_app.capture.rig import RigChoice
from capture_app.capture.schedule import Schedule
from capture_app.places import config_folder
from capture_app.stored import Stored, only_additions
from capture_app.takes.labels import Labels
from capture_app.tuning.adaptive import Limits
from drivers.cameras.base import CameraSettings
from drivers.errors import FormatError

View = Literal["live", "events", "keyframe", "full", "pinned", "magnifier"]
PAPER = "The paper's"
_UNASSIGNED = "Camera settings are now kept by camera. To give this one your earlier settings, see the Rig menu."


class Settings(Stored):
    MIGRATIONS = (only_additions,)  # Format 2 added rig.by_camera.

    schedule: Schedule = Schedule()
    presets: dict[str, Schedule] = Field(default_factory=dict)
    adaptive: bool = False
    limits: Limits = Limits()
    cycles: int = Field(default=0, ge=0)  # Per take; 0 records until stopped.
    recordings: Path | None = None
    labels: Labels = Labels()  # For the next take.
    shot_list: Path | None = None
    theme: Literal["dark", "light"] = "dark"
    idle_minutes: float = Field(default=IDLE_MINUTES, gt=0)
    rig: RigChoice = RigChoice()
    main_view: View = "live"
    side_view: View | None = None
    geometry: str = ""

    @property
    def unassigned_camera_settings(self) -> CameraSettings | None:
        """Format 1 did not say which camera its settings were for, so none gets them unless the user says so."""
        return self.rig.settings if self.rig.settings != CameraSettings() else None

    @property
    def remembered_rig(self) -> RigChoice:
        return replace(self.rig, settings=CameraSettings())


def settings_path() -> Path:
    return config_folder() / "settings.json"


def load_settings() -> tuple[Settings, str]:
    """A file that cannot be used is set aside, and the second value says so: it should not stop a shoot."""
    path = settings_path()
    try:
        settings = Settings.load(path) if path.exists() else Settings()
    except FormatError as error:
        kept = path.replace(path.with_name(f"settings-unreadable-{path.stat().st_mtime_ns}.json"))
        return Settings(), f"{error} It is kept as {kept.name}, and the defaults are in use."
    return settings, _UNASSIGNED if settings.unassigned_camera_settings and not settings.rig.by_camera else ""
