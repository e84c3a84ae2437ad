"""Moves takes to the system's trash, from where they can be restored."""

import sys
from contextlib import suppress
from pathlib import Path

from send2trash import send2trash

from capture_app.core.recycle_bin import why_not_recycled
from capture_app.quality.recovery import being_recorded
from capture_app.storage.library import is_take
from capture_app.storage.trashed_takes import rejections_of
from drivers.errors import UserError

_WINDOWS = sys.platform == "win32"


def move_to_trash(take: Path) -> None:
    """Where there is no trash, the take stays: it is never deleted instead."""
    if not is_take(take):
        raise UserError(f"{take} is not a take's folder.")
    if being_recorded(take):
        raise UserError(f"{take.name} is being recorded.")
    if _WINDOWS and (reason := why_not_recycled(take)):
        raise UserError(f"{take.name} stays, as Windows would delete it for good: {reason}. Use Explorer for that.")
    note = rejections_of(take.resolve())
    try:
        send2trash(take)
    except OSError as error:
        raise UserError(f"Cannot move {take.name} to the trash: {error.strerror or error}.") from None
    if note:
        with suppress(OSError):  # Its results then stay, with a warning.
            note[1].save(note[0])
