"""The rig profile: the devices and camera settings that the window, the commands and the API all start from.

It is the `rig` of `settings.json`.
"""

from dataclasses import replace

from capture_app.schema.settings import RigConfig, Settings
from capture_app.storage.settings import load_settings, settings_path
from drivers.errors import FormatError
from drivers.sim.simulation import Simulation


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
