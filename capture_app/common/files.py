"""File operations in which Windows differs."""

import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from drivers.errors import UserError

Result = TypeVar("Result")

_WINDOWS = sys.platform == "win32"
_RETRY_DELAYS_S = (0.01, 0.02, 0.05, 0.1, 0.2, 0.4, 0.8)


def retry_while_open(operation: Callable[..., Result], *arguments: object) -> Result:
    """Windows neither renames nor removes a file that is open, as any is for a moment when a virus scanner or another
    of the app's processes reads it. Nor does it open one that is just being replaced."""
    for delay in _RETRY_DELAYS_S if _WINDOWS else ():
        try:
            return operation(*arguments)
        except PermissionError:
            time.sleep(delay)
    return operation(*arguments)


def check_not_in_use(path: Path) -> None:
    """Windows refuses even to rename a file to its own name while it is open."""
    if _WINDOWS:
        try:
            retry_while_open(path.rename, path)
        except PermissionError:
            raise UserError(f"{path} is open in another program. Close it there, or choose another place.") from None


def check_name(path: Path) -> None:
    """On Windows, what is written to NUL.mp4 is lost, and a:b.mp4 becomes a hidden stream of the file a."""
    if not _WINDOWS:
        return
    from pathvalidate import is_valid_filename

    for name in path.parts[bool(path.anchor) :]:
        if name != ".." and not is_valid_filename(name, platform="Windows"):
            raise UserError(f"Windows does not allow the name '{name}'. Choose another.")
