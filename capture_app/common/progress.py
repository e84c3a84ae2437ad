"""How long work reports its progress and its warnings."""

from collections.abc import Callable

Progress = Callable[[float], None]  # Takes the share that is done.
Announce = Callable[[str], None]  # Takes a sentence for the user.

# The window sets it for its background work, to a path. Progress then comes as lines, such as 42%, and a file at that
# path cancels the work: Windows has no signal for a program without a console.
PLAIN_PROGRESS = "AE2VID_PROGRESS"
WARNING = "Warning: "  # The window shows the lines that start with it.
