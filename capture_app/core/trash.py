"""Moves takes to the system's trash, from where they can be restored."""

from pathlib import Path

from send2trash import send2trash

from capture_app.quality.recovery import being_recorded
from capture_app.storage.library import is_take
from drivers.errors import UserError


def move_to_trash(take: Path) -> None:
    """Where there is no trash, the take stays: it is never deleted instead."""
    if not is_take(take):
        raise UserError(f"{take} is not a take's folder.")
    if being_recorded(take):
        raise UserError(f"{take.name} is being recorded.")
    try:
        send2trash(take)
    except OSError as error:
        raise UserError(f"Cannot move {take.name} to the trash: {error.strerror or error}.") from None
