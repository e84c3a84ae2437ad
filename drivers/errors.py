"""Errors that a user can act on."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


class UserError(Exception):
    """Shown without a traceback, so the message names the cause and the remedy."""


class FormatError(UserError):
    """A file cannot be read."""


class DeviceError(UserError):
    """A camera or a lens is missing, or has stopped answering."""


def explain(error: BaseException) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    return str(error) if isinstance(error, UserError | OSError) else f"An internal error: {error!r}"


@contextmanager
def reporting(tell: Callable[[str], object]) -> Iterator[None]:
    """An error that a user can act on ends only the block, and is explained to `tell`."""
    try:
        yield
    except (OSError, UserError) as error:
        tell(explain(error))


@contextmanager
def needs_torch(work: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise UserError(f'{work} needs {error.name}. In a checkout, run: pip install ".[models]"') from None
