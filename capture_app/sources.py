"""A recording to read: a take's folder or a bare file."""

from collections.abc import Callable, Iterator
from pathlib import Path

from capture_app.keyframes.drift import DriftCalibration
from capture_app.takes.journal import read_journal
from capture_app.takes.take import CALIBRATION, EVENTS, JOURNAL, METADATA, Take
from drivers.errors import UserError
from drivers.events.batch import Batch
from drivers.events.files import Bookmark, EventFile

Progress = Callable[[float], None]  # Takes the share that is done.


class Source:
    """A take uses its own copy of the drift calibration, and a bare file none, unless `calibration` names one."""

    def __init__(self, path: Path, calibration: Path | None = None) -> None:
        if not path.exists():
            raise UserError(f"{path} does not exist. Give a take's folder, or a .raw or .dat file.")
        if path.is_dir() and not (path / EVENTS).is_file():
            raise UserError(f"{path} is not a take: it has no {EVENTS}. Give a take's folder, or a .raw or .dat file.")
        self.path = path
        self.take = Take.load(path / METADATA) if path.is_dir() and (path / METADATA).exists() else None
        self.journal = read_journal(path / JOURNAL) if path.is_dir() else []
        self.file = EventFile(path / EVENTS if path.is_dir() else path)
        self.size = self.file.size
        if calibration is None and path.is_dir() and (path / CALIBRATION).exists():
            calibration = path / CALIBRATION
        self.calibration = DriftCalibration.load(calibration) if calibration else None
        self.drift = self.calibration.level_offsets(self.size) if self.calibration else None

    def read(self, progress: Progress | None = None) -> Iterator[tuple[Batch, Bookmark]]:
        for batch, place in self.file.read():
            yield batch, place
            if progress:
                progress(place.offset / max(self.file.data_bytes, 1))
