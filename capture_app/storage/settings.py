"""What the window remembers."""

from pathlib import Path

from capture_app.common.paths import config_folder
from capture_app.schema.settings import Settings
from drivers.errors import FormatError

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
        return Settings(), f"{error} It is kept as {kept.name}, and the defaults are in use."
    return settings, _UNASSIGNED if settings.unassigned_camera_settings and not settings.rig.by_camera else ""
