"""What can be made of a recording. The commands, batches, the window and the API learn of a format from this table.

Each has a module of its name here, with a function `write(Request) -> Outcome`. That of a folder also has `PATTERNS`:
the globs that its readers take as part of it. A module is loaded only when it is used, as HDF5 and FFmpeg are slow to.
"""

from importlib import import_module
from types import ModuleType
from typing import NamedTuple


class Format(NamedTuple):
    name: str
    title: str
    suffix: str = ""  # Empty for a folder.
    command: str = "export"  # The one that offers it by name.
    events_only: bool = False  # It needs no model, and can be cut to any stretch of time.
    holds_markers: bool = False

    @property
    def writer(self) -> ModuleType:
        return import_module(f"{__name__}.{self.name}")


FORMATS = {
    one.name: one
    for one in (
        Format("amed", "AMED data set", holds_markers=True),
        Format("h5", "HQF .h5 data set", ".h5", holds_markers=True),
        Format("mp4", "Video of the good cycles", ".mp4"),
        Format("e2vid", "Events as E2VID's text", ".txt", events_only=True),
        Format("raw", "Events as a RAW file", ".raw", events_only=True),
        Format("frames", "Frames", command="reconstruct"),
    )
}
EXPORTS = {name: one for name, one in FORMATS.items() if one.command == "export"}
