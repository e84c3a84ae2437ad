"""Errors that a user can act on."""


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
