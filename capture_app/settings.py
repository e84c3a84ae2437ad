"""What the window remembers."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from capture_app.capture.engine import IDLE_MINUTES
from capture_app.capture.rig import RigChoice
from capture_app.capture.schedule import Schedule
from capture_app.places import config_folder
from capture_app.stored import Stored
from capture_app.takes.labels import Labels
from capture_app.tuning.adaptive import Limits
from drivers.errors import FormatError

View = Literal["live", "events", "keyframe", "full", "pinned", "magnifier"]
PAPER = "The paper's"


class Settings(Stored):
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


def settings_path() -> Path:
    return config_folder() / "settings.json"


def load_settings() -> tuple[Settings, str]:
    """A file that cannot be used is set aside, and the second value says so: it should not stop a shoot."""
    path = settings_path()
    try:
        return Settings.load(path) if path.exists() else Settings(), ""
    except FormatError as error:
        kept = path.replace(path.with_name(f"settings-unreadable-{path.stat().st_mtime_ns}.json"))
        return Settings(), f"{error} It is kept as {kept.name}, and the defaults are in use."
