"""How long work reports its progress and its warnings."""

from collections.abc import Callable

Progress = Callable[[float], None]  # Takes the share that is done.

PLAIN_PROGRESS = "AE2VID_PROGRESS"  # The window sets it for its background work. Progress then comes as lines: 42%.
WARNING = "Warning: "  # The window shows the lines that start with it.
