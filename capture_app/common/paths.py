"""Where the app keeps things."""

import os
import re
from pathlib import Path

import platformdirs

_NAME = "ae2vid-capture"
_CHECKOUT = Path(__file__).parents[2]


def config_folder() -> Path:
    return Path(os.environ.get("AE2VID_CONFIG") or platformdirs.user_config_path(_NAME, appauthor=False))


def log_folder() -> Path:
    if os.environ.get("AE2VID_CONFIG"):
        return config_folder() / "logs"
    return platformdirs.user_log_path(_NAME, appauthor=False)


def cache_folder() -> Path:
    return platformdirs.user_cache_path(_NAME, appauthor=False)


def cache_folder_for(purpose: str) -> Path:
    return (config_folder() / "cache" if os.environ.get("AE2VID_CONFIG") else cache_folder()) / purpose


def recordings_folder() -> Path:
    if (_CHECKOUT / "app.py").is_file() and (_CHECKOUT / "recordings").is_dir():
        return _CHECKOUT / "recordings"
    return platformdirs.user_documents_path() / "AE2VID takes"


def calibration_path(*names: str) -> Path:
    return config_folder() / "calibrations" / (re.sub(r"[^\w-]", "_", "-".join(names)) + ".json")


def existing_parent(folder: Path) -> Path:
    """A folder that is yet to be made will be on this one's disk."""
    return next((path for path in (folder, *folder.absolute().parents) if path.exists()), folder)
