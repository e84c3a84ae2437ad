"""Finds out beforehand whether a window can open: when it cannot, Qt aborts the process."""

import ctypes
import os
import sys
from importlib.util import find_spec
from pathlib import Path

from drivers.errors import UserError

QT_PACKAGES = (
    "libegl1 libgl1 libdbus-1-3 libfontconfig1 libglib2.0-0 libxkbcommon-x11-0 libxcb-cursor0 libxcb-icccm4 "
    "libxcb-image0 libxcb-keysyms1 libxcb-randr0 libxcb-render-util0 libxcb-shape0"
)
_WITHOUT_WINDOW = "`ae2vid-capture demo` runs without a window."


def missing_library(cause: str) -> UserError:
    return UserError(
        f"Qt cannot start ({cause}). {_WITHOUT_WINDOW}\nOn Debian or Ubuntu: sudo apt install {QT_PACKAGES}"
    )


def check_display() -> None:
    platform = os.environ.get("QT_QPA_PLATFORM") or ("wayland" if os.environ.get("WAYLAND_DISPLAY") else "xcb")
    if sys.platform != "linux" or platform != "xcb":
        return
    if not os.environ.get("DISPLAY"):
        raise UserError(f"There is no display to open the window on. {_WITHOUT_WINDOW}")
    qt = find_spec("PySide6")
    if qt is None or qt.origin is None:
        raise UserError(f"PySide6 is not installed: pip install PySide6-Essentials. {_WITHOUT_WINDOW}")
    plugin = Path(qt.origin).parent / "Qt" / "plugins" / "platforms" / "libqxcb.so"
    try:
        xcb = ctypes.CDLL("libxcb.so.1")
        if plugin.exists():
            ctypes.CDLL(str(plugin))
    except OSError as error:
        raise missing_library(str(error)) from None
    xcb.xcb_connect.restype = ctypes.c_void_p
    connection = ctypes.c_void_p(xcb.xcb_connect(None, None))
    refused = xcb.xcb_connection_has_error(connection)
    if refused:
        xcb.xcb_disconnect(connection)
        raise UserError(f"The display {os.environ['DISPLAY']} does not answer. {_WITHOUT_WINDOW}")
    # A working connection stays open: some X servers reset when their last client leaves.
