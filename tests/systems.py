"""Marks for the tests that depend on the operating system."""

import ctypes
import sys

import pytest

WINDOWS = sys.platform == "win32"
WINE = WINDOWS and hasattr(ctypes.windll.ntdll, "wine_get_version")

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="only Linux behaves so")
posix_only = pytest.mark.skipif(WINDOWS, reason="Windows has no such signals or limits, and keeps open files")
needs_dask = pytest.mark.skipif(WINE, reason="Dask waits for ever for Windows' coarse clock, and Wine's is fine")
windows_only = pytest.mark.skipif(not WINDOWS, reason="only Windows behaves so; see scripts/wine.sh")
