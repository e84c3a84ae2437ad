"""The one table of camera backends, from which the commands, the window, the API and `doctor` learn of them.

Each is a module of this package by its name, with an `open_camera(serial, settings)` and a `driver_status()`.
"""

from typing import NamedTuple


class Backend(NamedTuple):
    title: str
    trail_filter: bool


BACKENDS = {  # In the order in which they are tried.
    "metavision": Backend("Metavision", trail_filter=True),
    "neuromorphic": Backend("neuromorphic-drivers", trail_filter=False),
}


class DriverStatus(NamedTuple):
    usable: bool
    detail: str  # Where it was found, or why it cannot be used.
    remedy: str = ""
    installed: bool = True
    configured: bool = False  # Whether the user has said where it is.


def backend_name(module: str) -> str:
    return module.rpartition(".")[2]
