"""The options that choose and set up the rig, shared by every command that opens one."""

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from enum import StrEnum
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from capture_app.cli.console import say
from drivers.errors import UserError

if TYPE_CHECKING:
    from capture_app.capture.rig import RigChoice
    from drivers.cameras.base import CameraSettings


class CameraKind(StrEnum):
    SIM = "sim"
    METAVISION = "metavision"
    NEUROMORPHIC = "neuromorphic"


class LensKind(StrEnum):
    SIM = "sim"
    LENSCONNECT = "lensconnect"
    GRBL = "grbl"
    MANUAL = "manual"


Scene = Annotated[str | None, Option(help="Simulator: demo, white, dark, or a picture or video file.")]
SimSize = Annotated[str | None, Option(metavar="WxH", help="Simulator: 640x360 unless given.")]


@dataclass(frozen=True)
class RigOptions:
    camera: Annotated[CameraKind | None, Option(help="Without it, whichever is attached.")] = None
    lens: Annotated[LensKind | None, Option(help="Without it, a LensConnect, or sim with --camera sim.")] = None
    camera_serial: Annotated[str | None, Option(help="Which of several cameras.")] = None
    lens_serial: Annotated[str | None, Option(help="Which of several LensConnects, by USB serial.")] = None
    port: Annotated[str | None, Option(help="Grbl: the serial port.")] = None
    travel: Annotated[float | None, Option(help="Grbl: from open to closed, in its units.")] = None
    read_pause: Annotated[float | None, Option(min=0, max=1, help="LensConnect: seconds before each reply.")] = None
    hottest_lens: Annotated[float | None, Option(help="Warn above this many degrees Celsius; 60 unless given.")] = None
    settings: Annotated[Path | None, Option("--settings", "--biases", help="A .bias or Metavision JSON file.")] = None
    roi: Annotated[str | None, Option(metavar="X,Y,W,H", help="Use only this part of the sensor.")] = None
    trigger: Annotated[bool | None, Option(help="Record the trigger input.")] = None
    trail_ms: Annotated[int | None, Option(help="Expert: the TRAIL filter, for openings that saturate.")] = None
    scene: Scene = None
    size: SimSize = None
    light: Annotated[float | None, Option(min=0, max=1000, help="Simulator: brightness, 1 unless given.")] = None
    pace: Annotated[float | None, Option(min=0, max=100, help="Simulator: how fast things move, 1 unless given.")] = (
        None
    )
    flicker: Annotated[float | None, Option(min=0, max=1, help="Simulator: the depth of 100 Hz flicker.")] = None

    def choice(self, base: "RigChoice | None" = None) -> "RigChoice":
        """Returns `base`, changed by the options that were given."""
        from capture_app.capture.rig import RigChoice
        from drivers.cameras.settings_files import load_settings
        from drivers.events.roi import Roi

        def given(*names: str) -> dict[str, Any]:
            return {name: getattr(self, name) for name in names if getattr(self, name) is not None}

        for kind, value in ((CameraKind, self.camera), (LensKind, self.lens)):  # Scripts pass any text.
            if value not in (None, *kind):
                raise UserError(f"There is no device '{value}'. Give one of: {', '.join(kind)}.")
        left_off: list[str] = []

        def change(settings: "CameraSettings") -> "CameraSettings":
            if self.settings:
                settings, left_off[:] = load_settings(Path(self.settings), settings)
            roi = Roi.parse(self.roi) if self.roi else settings.roi
            return replace(settings, **given("trigger", "trail_ms"), roi=roi)

        base = (base or RigChoice()).with_settings(change)
        if left_off:
            say(f"{self.settings} asks for {' and '.join(left_off)}, which this app leaves off.")
        simulation = replace(base.simulation, **given("scene", "light", "pace", "flicker"))
        if self.size is not None:
            if not (sides := re.fullmatch(r"\s*([0-9]{1,9})\s*[xX×]\s*([0-9]{1,9})\s*", self.size)):
                raise UserError(f"--size must look like 1280x720, not '{self.size}'.")
            simulation = replace(simulation, width=int(sides[1]), height=int(sides[2]))
        devices = given(
            "camera", "lens", "camera_serial", "lens_serial", "port", "travel", "read_pause", "hottest_lens"
        )
        return replace(base, **{"lens": None if self.camera else base.lens, **devices}, simulation=simulation)


def with_rig_options(command: Callable[..., None]) -> Callable[..., None]:
    """Spreads a command's first parameter, a RigOptions, into options: Typer has no groups of them."""
    names = [field.name for field in fields(RigOptions)]

    @wraps(command)
    def spread(**values: Any) -> None:
        command(RigOptions(**{name: values.pop(name) for name in names if name in values}), **values)

    parameters = [
        *list(inspect.signature(command).parameters.values())[1:],
        *inspect.signature(RigOptions).parameters.values(),
    ]
    spread.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    spread.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return spread
