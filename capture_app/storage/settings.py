"""`settings.json`: what the window remembers, and the rig profile that it, the commands and the API all start from."""

import json
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from capture_app.common.paths import config_folder
from capture_app.schema.settings import RigConfig, Settings
from drivers.errors import FormatError
from drivers.limits import MAX_STORED_BYTES, check_size
from drivers.sim.simulation import Simulation

PAPER = "The paper's"
_UNASSIGNED = "Camera settings are now kept by camera. To give this one your earlier settings, see the Rig menu."


def settings_path() -> Path:
    return config_folder() / "settings.json"


def load_settings() -> tuple[Settings, str]:
    """A file that cannot be used is set aside, and the second value says so: it should not stop a shoot."""
    path = settings_path()
    try:
        settings = Settings.load(path) if path.exists() else Settings()
    except FormatError as error:
        kept = path.replace(path.with_name(f"settings-unreadable-{path.stat().st_mtime_ns}.json"))
        with suppress(OSError, ValueError, TypeError, RecursionError, FormatError):
            fields = {"format": 1} | json.loads(check_size(kept, MAX_STORED_BYTES).read_bytes()) | {"rig": {}}
            (settings := Settings.model_validate_json(json.dumps(fields))).save(path)
            return settings, f"{error} It is kept as {kept.name}, and the rig profile is back at its defaults."
        return Settings(), f"{error} It is kept as {kept.name}, and the defaults are in use."
    return settings, _UNASSIGNED if settings.unassigned_camera_settings and not settings.rig.by_camera else ""


def save_settings(settings: Settings, saved: Settings) -> None:
    """`saved` is what this window last read or wrote. What others have changed in the rig profile since is kept."""
    rig = saved.rig
    with suppress(FormatError, FileNotFoundError):
        rig = Settings.load(settings_path()).rig
    settings.model_copy(update={"rig": _with_changes(rig, saved.rig, settings.rig)}).save(settings_path())


def _with_changes(rig: RigConfig, before: RigConfig, after: RigConfig) -> RigConfig:
    fields = {name: value for name, value in vars(after).items() if value != getattr(before, name)}
    cameras = {key: value for key, value in after.by_camera.items() if value != before.by_camera.get(key)}
    return replace(replace(rig, **fields), by_camera=rig.by_camera | cameras)


def load_profile() -> RigConfig:
    """The simulator's scene belongs to the window, and is left out."""
    return replace(_stored().remembered_rig, simulation=Simulation())


def save_profile(profile: RigConfig) -> str:
    """Settings that cannot be read are set aside, and then it returns a sentence that says so."""
    try:
        settings, notice = _stored(), ""
    except FormatError:
        settings, notice = load_settings()
    settings.rig = replace(profile, settings=settings.rig.settings, simulation=settings.rig.simulation)
    settings.save(settings_path())
    return notice


def _stored() -> Settings:
    """A take with the defaults in place of the user's biases would be silently wrong, so a fault is an error."""
    try:
        return Settings.load(path) if (path := settings_path()).exists() else Settings()
    except FormatError as error:
        raise FormatError(f"{error} It holds the rig profile: give --no-profile, or run `rig reset`.") from None
