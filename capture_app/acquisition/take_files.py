"""The open files of a take that is being recorded."""

import os
import shutil
from contextlib import ExitStack, suppress
from pathlib import Path

from filelock import FileLock

from capture_app.common.paths import existing_parent
from capture_app.schema.drift import DriftCalibration
from capture_app.schema.json_file import VersionedJson
from capture_app.schema.labels import LABELS, Labels
from capture_app.schema.take import (
    CALIBRATION,
    EVENTS,
    JOURNAL,
    LOCK,
    METADATA,
    RESERVE,
    Take,
    calibration_name,
    text_checksum,
)
from capture_app.storage.library import new_folder
from drivers.errors import UserError
from drivers.formats.checksums import ChecksumWriter, checksums_path
from drivers.formats.header import evt3_header

RESERVE_BYTES = 256 << 20  # The take ends while there is still room to finish it.

_CHECKSUMS = checksums_path(Path(EVENTS)).name
_RESERVE_FILE_BYTES = 2 << 20  # Given up for the verdict's sake, should another program fill the disk at a stroke.


class TakeFiles:
    """From construction on, the folder opens as a take."""

    def __init__(self, parent: Path, take: Take, labels: Labels, calibration: DriftCalibration | None) -> None:
        parent.mkdir(parents=True, exist_ok=True)
        if (free := shutil.disk_usage(parent).free) < 2 * RESERVE_BYTES:
            raise UserError(f"Only {free / 1e6:.0f} MB are free in {parent}. Free some space or choose another folder.")
        self.folder = new_folder(parent, take.started, labels.scene)
        self._stored: dict[str, VersionedJson | None] = {CALIBRATION: calibration, LABELS: labels}
        self._take, self._calibrations = take, [calibration] if calibration else []
        camera = take.camera
        header = {"date": f"{take.started:%Y-%m-%d %H:%M:%S}", "serial_number": camera.serial, "camera": camera.model}
        if camera.settings.roi:
            header["roi"] = str(camera.settings.roi)
        start = evt3_header(camera.size, header)
        self._checksums, take.checksummed = ChecksumWriter(start), True
        with ExitStack() as opened:
            opened.enter_context(FileLock(self.folder / LOCK, thread_local=False))
            (self.folder / EVENTS).write_bytes(start)
            self._table = opened.enter_context((self.folder / _CHECKSUMS).open("a+b"))
            self._store()
            (self.folder / RESERVE).write_bytes(os.urandom(_RESERVE_FILE_BYTES))
            self.events = opened.enter_context((self.folder / EVENTS).open("a+b"))
            self.journal = opened.enter_context((self.folder / JOURNAL).open("a+b"))
            self._opened = opened.pop_all()

    @property
    def nearly_full(self) -> bool:
        return shutil.disk_usage(existing_parent(self.folder)).free < RESERVE_BYTES

    @property
    def deleted(self) -> bool:
        return os.fstat(self.events.fileno()).st_nlink == 0 and not (self.folder / EVENTS).exists()

    def write_events(self, data: memoryview, start_us: int, end_us: int) -> int:
        written = self.events.write(data)
        self._checksums.add(data, start_us, end_us)
        return written

    def keep_calibration(self, calibration: DriftCalibration) -> None:
        if calibration not in self._calibrations:
            name = calibration_name(len(self._calibrations))
            self._calibrations.append(calibration)
            self._stored[name] = calibration
            calibration.save(self.folder / name)
            self.note_checksum(name)
            with suppress(OSError):  # It is saved again with its verdict.
                self._take.save(self.folder / METADATA)

    def note_checksum(self, name: str) -> None:
        self._take.file_checksums[name] = text_checksum(self.folder / name)

    def sync(self) -> None:
        for file in (self.events, self.journal, self._table):
            if file is self._table:  # Only now, so that no row is ever ahead of its events.
                file.write(self._checksums.pop_text())
            file.flush()
            os.fsync(file.fileno())

    def restore(self) -> None:
        """A deleted file lives on for as long as it is open."""
        self.folder.mkdir(parents=True, exist_ok=True)
        for name, file in ((EVENTS, self.events), (JOURNAL, self.journal), (_CHECKSUMS, self._table)):
            if not (self.folder / name).exists():
                file.seek(0)
                with (self.folder / name).open("xb") as copy:
                    shutil.copyfileobj(file, copy)
                    copy.flush()
                    os.fsync(copy.fileno())
        self._store()

    def make_room(self) -> None:
        with suppress(OSError):
            (self.folder / RESERVE).unlink()

    def close(self) -> None:
        with suppress(OSError):  # What could not be flushed has been reported.
            self._opened.close()
        with suppress(OSError):
            (self.folder / LOCK).unlink()

    def _store(self) -> None:
        for name, content in self._stored.items():
            if content:
                content.save(self.folder / name)
            if isinstance(content, DriftCalibration):
                self.note_checksum(name)
        self._take.save(self.folder / METADATA)
