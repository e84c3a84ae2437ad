"""The largest inputs that are read, far beyond real use. Past them comes a refusal, before any memory is spent."""

from pathlib import Path

from drivers.errors import FormatError

MAX_SETTINGS_BYTES = 1 << 20  # Biases, camera settings, shot lists and recipes.
MAX_STORED_BYTES = 256 << 20  # The app's own JSON files, of which a batch's manifest is the largest.
MAX_JOURNAL_LINE_BYTES = 1 << 16
MAX_TABLE_BYTES = 1 << 30  # One frame's events, unpacked.
MAX_TIME_LIST_BYTES = 64 << 20  # Of frames or triggers.
MAX_PICTURE_BYTES = 256 << 20
MAX_GRAPH_BYTES = 2 << 30


def check_size(path: Path, limit: int, size: int | None = None) -> Path:
    """`size` is the file's own, unless given."""
    if (size := path.stat().st_size if size is None else size) > limit:
        raise FormatError(f"{path} holds {size >> 20:,} MB, and the limit for its kind is {limit >> 20:,} MB.")
    return path
