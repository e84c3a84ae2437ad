"""Scheduling priority: capture comes first."""

import os
import sys


def lower_priority() -> None:
    """Lowers the calling thread's priority, and that of the threads that it starts. Only Linux can do that."""
    if sys.platform == "linux":
        os.nice(5)
