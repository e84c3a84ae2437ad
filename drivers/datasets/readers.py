"""The one table that decides what a path is. The commands, the file dialog, the API and the manual all go by it."""

from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from drivers.errors import UserError

if TYPE_CHECKING:
    from drivers.datasets.containers import ReadOptions
    from drivers.formats.reader import EventReader


@dataclass(frozen=True)
class RecordingFormat:
    name: str
    details: str  # For the manual.
    opener: str  # By name, because the libraries behind them are slow to import.
    suffixes: tuple[str, ...] = ()
    magic: bytes | None = None  # A file's first bytes, which count for more than its name.
    markers: tuple[str, ...] = ()  # A folder is of this format if it holds any of these.
    parts: tuple[str, ...] = ()  # Patterns for all that is read in such a folder.


FORMATS = (
    RecordingFormat(
        "Prophesee RAW or DAT",
        "EVT3, EVT2.1 and EVT2; a take's folder. A DAT file's triggers come from the `_trigger.dat` beside it",
        "drivers.datasets.readers:open_prophesee",
        (".raw", ".dat"),
        markers=("events.raw",),
    ),
    RecordingFormat(
        "HDF5",
        "Metavision's, with ECF; HQF's, with its frames; DSEC's; any with columns named t, x, y and p",
        "drivers.datasets.hdf5:open_hdf5",
        (".h5", ".hdf5"),
        b"\x89HDF",
    ),
    RecordingFormat(
        "AEDAT 4",
        "iniVation's DVS and DAVIS cameras, with frames and triggers",
        "drivers.datasets.aedat4:open_aedat",
        (".aedat4",),
        b"#!AER-DAT",
    ),
    RecordingFormat(
        "ROS bag",
        "ROS 1 and 2: `event_camera_msgs` and `dvs_msgs`, with `sensor_msgs` frames",
        "drivers.datasets.ros_bags:open_bag",
        (".bag", ".db3", ".mcap"),
        b"#ROSBAG",
        ("metadata.yaml",),
        ("metadata.yaml", "*.db3", "*.mcap", "*.zstd"),
    ),
    RecordingFormat(
        "Table of events",
        "NumPy arrays named t, x, y and p, or one of N×4; text, such as E2VID's",
        "drivers.datasets.tables:open_table",
        (".npz", ".npy", ".txt", ".csv"),
    ),
    RecordingFormat(
        "Event-Camera Dataset",
        "`events.txt`, and the frames that `images.txt` lists",
        "drivers.datasets.tables:open_event_camera_dataset",
        markers=("events.txt",),
        parts=("events.txt", "images.txt", "images"),
    ),
    RecordingFormat(
        "EvAid",
        "`event/`, and the frames in `gt/` at the times in `timestamps.txt`",
        "drivers.datasets.folders:open_evaid",
        markers=("gt/",),
        parts=("event", "gt", "timestamps.txt"),
    ),
    RecordingFormat(
        "Time Lens",
        "`events/`, and the frames in `images/` at the times in its `timestamp.txt`",
        "drivers.datasets.folders:open_time_lens",
        markers=("images/timestamp.txt", "images_corrected/timestamp.txt"),
        parts=("events", "images", "events_aligned", "images_corrected"),
    ),
    RecordingFormat(
        "AMED sequence",
        "`events/`, between `frames/frame_0.png` and `frames/frame_1.png`",
        "drivers.datasets.folders:open_amed",
        markers=("events/",),
        parts=("events", "frames", "sequence.json"),
    ),
)
SUFFIXES = tuple(suffix for kind in FORMATS for suffix in kind.suffixes)
KINDS = (
    f"a take's folder, a file ({', '.join(SUFFIXES)}), or a folder laid out as one of: "
    f"{', '.join(kind.name for kind in FORMATS[1:] if kind.markers)}"
)


def _whole(path: Path) -> Path:
    """A file dialog picks files, so a folder's main file stands for the folder."""
    main = path.name == "metadata.yaml" or (path.name == "events.txt" and path.with_name("images.txt").is_file())
    return path.parent if main and path.is_file() else path


def side_files(path: Path) -> list[Path]:
    """What is read besides `path` itself, if that is a file, or in it, if that is a folder."""
    from drivers.formats.dat import dat_triggers_path

    if (folder := _whole(path)).is_dir() and (kind := format_of(folder)):
        return [part for pattern in kind.parts for part in sorted(folder.glob(pattern))]
    return [dat_triggers_path(path)] if path.suffix.lower() == ".dat" else []


def format_of(path: Path) -> RecordingFormat | None:
    if path.is_dir():
        held = (kind for kind in FORMATS for name in kind.markers if _holds(path, name))
        return next(held, None)
    if not path.is_file():
        return None
    with path.open("rb") as file:
        start = file.read(16)
    by_content = (kind for kind in FORMATS if kind.magic and start.startswith(kind.magic))
    by_name = (kind for kind in FORMATS if path.suffix.lower() in kind.suffixes)
    return next(by_content, None) or next(by_name, FORMATS[0] if start.startswith(b"% ") else None)


def _holds(folder: Path, name: str) -> bool:
    return (folder / name).is_dir() if name.endswith("/") else (folder / name).is_file()


def open_recording(path: Path, options: "ReadOptions | None" = None) -> "EventReader":
    from drivers.datasets.base import settle_gamma
    from drivers.datasets.containers import ReadOptions

    if not (kind := format_of(path := _whole(path))):
        raise UserError(f"{path} {'is not a recording' if path.exists() else 'does not exist'}. Give {KINDS}.")
    reader = resolve_name(kind.opener)(path, options := options or ReadOptions())
    settle_gamma(reader, options.gamma)
    return reader


def open_prophesee(path: Path, _options: "ReadOptions") -> "EventReader":
    from drivers.formats.files import EventFile

    return EventFile(path / FORMATS[0].markers[0] if path.is_dir() else path)
