"""`settings.json`: the rig profile, and what the window remembers."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import Field

from capture_app.schema.devices import StoredCameraSettings, StoredSimulation
from capture_app.schema.json_file import VersionedJson, only_additions
from capture_app.schema.labels import Labels
from capture_app.schema.schedule import Schedule
from drivers.cameras.base import CameraInfo, CameraSettings
from drivers.errors import UserError
from drivers.sim.simulation import Simulation

IDLE_MINUTES = 5.0
MAX_START_DELAY = 3600
DEVICE_OPTIONS = "camera", "camera_serial", "lens", "lens_serial", "port", "travel", "read_pause", "hottest_lens"
View = Literal["live", "events", "keyframe", "full", "pinned", "magnifier"]


@dataclass(frozen=True)
class RigConfig:
    camera: str | None = None  # None is whichever is attached.
    lens: str | None = None  # None is a LensConnect, or with the simulated camera the simulated one.
    camera_serial: str | None = None
    lens_serial: str | None = None
    port: str | None = None  # Grbl's.
    travel: float | None = None  # From open to closed, in Grbl's units.
    read_pause: float = 0.0  # Seconds that a LensConnect gets before each of its replies is fetched.
    hottest_lens: float = 60.0  # In °C. Above it there is a warning.
    settings: StoredCameraSettings = field(default_factory=CameraSettings)  # For a camera that has none of its own.
    by_camera: dict[str, StoredCameraSettings] = field(default_factory=dict)  # By `camera_key`.
    simulation: StoredSimulation = field(default_factory=Simulation)

    def settings_for(self, camera: CameraInfo) -> CameraSettings:
        return self.by_camera.get(camera_key(camera), self.settings)

    def with_settings(self, change: Callable[[CameraSettings], CameraSettings]) -> "RigConfig":
        """Changes them for whichever camera opens."""
        by_camera = {key: change(settings) for key, settings in self.by_camera.items()}
        return replace(self, settings=change(self.settings), by_camera=by_camera)


def camera_key(camera: CameraInfo) -> str:
    """The simulator has one serial for all its sizes."""
    return f"{camera.serial} {camera.size}"


class BadLimits(UserError, ValueError):
    """As a ValueError, it is reported as any other fault in a settings file is."""


@dataclass(frozen=True)
class AdaptiveLimits:
    aperture: tuple[float, float] = (0.15, 1.0)
    speed: tuple[float, float] = (0.2, 1.0)
    period: tuple[float, float] = (2.0, 8.0)

    def __post_init__(self) -> None:
        for name, (low, high) in vars(self).items():
            if not 0 < low <= high < np.inf:
                raise BadLimits(f"The adaptive {name} must go from a lower limit above 0 to a higher one.")

    def applied(self, schedule: Schedule) -> Schedule:
        kept = {name: float(np.clip(round(getattr(schedule, name), 3), *ends)) for name, ends in vars(self).items()}
        return replace(schedule, **kept)


class Settings(VersionedJson):
    MIGRATIONS = (only_additions,)  # Format 2 added rig.by_camera.

    schedule: Schedule = Schedule()
    presets: dict[str, Schedule] = Field(default_factory=dict)
    adaptive: bool = False
    limits: AdaptiveLimits = AdaptiveLimits()
    cycles: int = Field(default=0, ge=0)  # Per take; 0 records until stopped.
    until_good: bool = False  # Whether only good cycles count.
    start_delay: float = Field(default=0, ge=0, le=MAX_START_DELAY)
    sounds: bool = False
    review_cache_gb: float = Field(default=4, ge=0.1)
    recordings: Path | None = None
    published_to: Path | None = None
    labels: Labels = Labels()  # For the next take.
    shot_list: Path | None = None
    theme: Literal["dark", "light"] = "dark"
    idle_minutes: float = Field(default=IDLE_MINUTES, gt=0)
    rig: RigConfig = RigConfig()
    main_view: View = "live"
    side_view: View | None = None
    geometry: str = ""
    guided: list[str] = Field(default_factory=list)  # The cameras for which the guided set-up has been offered.

    @property
    def unassigned_camera_settings(self) -> CameraSettings | None:
        """Format 1 did not say which camera its settings were for, so none gets them unless the user says so."""
        return self.rig.settings if self.rig.settings != CameraSettings() else None

    @property
    def remembered_rig(self) -> RigConfig:
        return replace(self.rig, settings=CameraSettings())
