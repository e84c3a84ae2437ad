"""Marks for the tests that depend on the operating system."""

import sys

import pytest

WINDOWS = sys.platform == "win32"

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="only Linux behaves so")
posix_only = pytest.mark.skipif(WINDOWS, reason="Windows has no such signals or limits, and keeps open files")
windows_only = pytest.mark.skipif(not WINDOWS, reason="only Windows behaves so; see scripts/wine.sh")
