"""What someone else needs to diagnose a failure on this computer."""

import os
import platform
import sys
from collections.abc import Callable
from importlib.metadata import distributions

from capture_app import __version__
from capture_app.common.logs import log_path, recent_log
from capture_app.common.paths import config_folder
from drivers.errors import explain

_LOG_LINES = 5000


def bug_report(findings: str) -> str:
    """A part that cannot be read says why, and the rest is still gathered."""
    config = config_folder()
    parts: dict[str, Callable[[], str]] = {
        "Versions": _versions,
        "Findings": lambda: findings,
        "Settings": lambda: (config / "settings.json").read_text("utf-8", "replace"),
        "Calibrations": lambda: "\n".join(sorted(path.name for path in config.glob("calibrations/*.json"))),
        f"Log ({log_path()})": lambda: recent_log(_LOG_LINES),
    }
    return "\n".join(f"## {title}\n\n{_text(read).strip() or 'None.'}\n" for title, read in parts.items())


def _text(read: Callable[[], str]) -> str:
    try:
        return read()
    except OSError as error:
        return explain(error)


def _versions() -> str:
    packages = sorted({f"{package.name} {package.version}" for package in distributions()}, key=str.lower)
    system = f"{platform.platform()}, {os.cpu_count()} processors"
    return f"AE2VID Capture {__version__}\nPython {sys.version}\n{system}\n{', '.join(packages)}"
