"""Errors that a user can act on."""


class UserError(Exception):
    """Shown without a traceback, so the message names the cause and the remedy."""


class FormatError(UserError):
    """A file cannot be read."""


class DeviceError(UserError):
    """A camera or a lens is missing, or has stopped answering."""
