"""A recording to read: a take's folder or a bare file."""

from collections.abc import Callable, Iterator
from pathlib import Path

from capture_app.calibration.drift import DriftCalibration
from capture_app.takes.journal import read_journal
from capture_app.takes.take import CALIBRATION, EVENTS, JOURNAL, METADATA, Take
from drivers.errors import UserError
from drivers.events.batch import Batch
from drivers.events.files import Bookmark, EventFile
from drivers.events.roi import Roi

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
        self.roi = Roi.parse(self.file.header["roi"]) if "roi" in self.file.header else None
        if self.roi:
            self.roi.check(self.file.size)
        self.size = self.roi.size if self.roi else self.file.size  # Of the picture.
        if calibration is None and path.is_dir() and (path / CALIBRATION).exists():
            calibration = path / CALIBRATION
        self.calibration = DriftCalibration.load(calibration) if calibration else None
        self.drift = self.calibration.level_offsets(self.file.size, self.roi) if self.calibration else None

    def read(self, progress: Progress | None = None, start: Bookmark | None = None) -> Iterator[tuple[Batch, Bookmark]]:
        for batch, place in self.file.read(start):
            yield self.roi.crop(batch) if self.roi else batch, place
            if progress:
                progress(place.offset / max(self.file.data_bytes, 1))
