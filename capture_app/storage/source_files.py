"""The files that a recording consists of."""

from collections.abc import Callable, Mapping
from pathlib import Path

from capture_app.common.hashing import content_sha256
from capture_app.schema.provenance import Provenance
from capture_app.schema.take import CALIBRATION, EVENTS, JOURNAL, METADATA, calibration_files
from drivers.datasets.readers import side_files
from drivers.errors import UserError
from drivers.formats.checksums import checksums_path


def source_files(path: Path) -> dict[str, Path]:
    """By role. A take's labels and thumbnails change nothing that is made from it."""
    if not path.is_dir():
        files = {"events": path, "checksums": checksums_path(path)}
    elif (path / EVENTS).is_file():
        names = {"events": EVENTS, "take": METADATA, "journal": JOURNAL, "calibration": CALIBRATION}
        files = {role: path / name for role, name in names.items()} | {"checksums": checksums_path(path / EVENTS)}
        files |= {file.name: file for file in calibration_files(path) if file.name != CALIBRATION}
    else:
        files = {}
    files |= {part.name: part for part in side_files(path)}
    return {role: file for role, file in files.items() if file.exists()}


def stamp(path: Path) -> tuple[int, ...]:
    """Any write changes it."""
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def watch_for_changes(files: Mapping[str, Path]) -> Callable[[Provenance], None]:
    """Returns a check to make after the work: that the files are still the ones that were hashed before it."""

    stamps = {role: stamp(path) for role, path in files.items()}

    def check(provenance: Provenance) -> None:
        for role, path in files.items():
            if stamp(path) != stamps[role] and content_sha256(path) != provenance.inputs[role]:
                raise UserError(f"{path} changed while it was being read. Try again when it is complete.")

    return check
