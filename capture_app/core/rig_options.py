"""The options that choose and set up the rig, for the commands and the Python interface."""

import math
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, get_args

from drivers.cameras.backends import BACKENDS
from drivers.errors import UserError

if TYPE_CHECKING:
    from capture_app.schema.settings import RigConfig
    from drivers.cameras.base import CameraSettings

    CameraKind = str
else:  # For the command line's choices.
    CameraKind = Literal["sim", *BACKENDS]
LensKind = Literal["sim", "lensconnect", "grbl", "manual"]


@dataclass(frozen=True)
class RigOptions:
    camera: CameraKind | None = None
    lens: LensKind | None = None
    camera_serial: str | None = None
    lens_serial: str | None = None
    port: str | None = None
    travel: float | None = None
    read_pause: float | None = None
    hottest_lens: float | None = None
    settings: Path | None = None
    roi: str | None = None
    trigger: bool | None = None
    trail_ms: int | None = None
    scene: str | None = None
    size: str | None = None
    light: float | None = None
    pace: float | None = None
    flicker: float | None = None
    mains_hz: int | None = None
    room: str | None = None
    sim_focus: int | None = None
    uncalibrated: bool | None = None
    profile: bool = True

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if isinstance(value, float) and not math.isfinite(value):
                raise UserError(f"--{name.replace('_', '-')} must be a finite number, not {value}.")
        for kind, value in ((("sim", *BACKENDS), self.camera), (get_args(LensKind), self.lens)):  # Scripts pass any.
            if value not in (None, *kind):
                raise UserError(f"There is no device '{value}'. Give one of: {', '.join(kind)}.")

    @property
    def changes_camera_settings(self) -> bool:
        return any(value is not None for value in (self.settings, self.roi, self.trigger, self.trail_ms))

    def over_profile(self, announce: Callable[[str], None] = lambda _: None) -> "RigConfig":
        """Returns the rig profile, changed by the options that were given."""
        from capture_app.core.rig_profile import describe_profile
        from capture_app.storage.settings import load_profile

        if not self.profile:
            return self.choice()
        choice = self.choice(profile := load_profile())
        if stored := describe_profile(profile):
            announce(f"Starting from the rig profile, which --no-profile ignores. {'. '.join(stored)}.")
        return choice

    def choice(self, base: "RigConfig | None" = None) -> "RigConfig":
        """Returns `base`, or the defaults, changed by the options that were given."""
        from capture_app.schema.settings import DEVICE_OPTIONS, RigConfig
        from drivers.cameras.settings_files import load_settings
        from drivers.formats.roi import Roi

        def given(*names: str) -> dict[str, Any]:
            return {name: getattr(self, name) for name in names if getattr(self, name) is not None}

        left_off: list[str] = []

        def change(settings: "CameraSettings") -> "CameraSettings":
            if self.settings:
                settings, left_off[:] = load_settings(Path(self.settings), settings)
            roi = None if self.roi == "full" else Roi.parse(self.roi) if self.roi else settings.roi
            return replace(settings, **given("trigger", "trail_ms"), roi=roi)

        base = (base or RigConfig()).with_settings(change)
        if left_off:
            print(f"{self.settings} asks for {' and '.join(left_off)}, which this app leaves off.", file=sys.stderr)
        simulation = replace(
            base.simulation, **given("scene", "light", "pace", "flicker", "mains_hz", "room", "uncalibrated")
        )
        if self.sim_focus is not None:
            simulation = replace(simulation, focus=self.sim_focus)
        if self.size is not None:
            if not (sides := re.fullmatch(r"\s*([0-9]{1,9})\s*[xX×]\s*([0-9]{1,9})\s*", self.size)):
                raise UserError(f"--size must look like 1280x720, not '{self.size}'.")
            simulation = replace(simulation, width=int(sides[1]), height=int(sides[2]))
        lens = None if self.camera == "sim" else base.lens  # A simulated take must not move a real iris.
        return replace(base, **{"lens": lens, **given(*DEVICE_OPTIONS)}, simulation=simulation)
