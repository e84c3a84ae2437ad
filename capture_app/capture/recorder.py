"""Writes one take, on a thread of its own so that a slow disk holds up neither the camera nor the lens."""

import os
import shutil
import threading
import time
from io import BufferedWriter
from pathlib import Path
from queue import Empty, SimpleQueue

import numpy as np

from capture_app.calibration.drift import DriftCalibration
from capture_app.sources import Source
from capture_app.takes.journal import Entry
from capture_app.takes.take import CALIBRATION, EVENTS, JOURNAL, METADATA, Ending, Take, Verdict, new_folder
from capture_app.takes.verdict import judge
from drivers.errors import UserError
from drivers.events.evt3 import WRAP_US
from drivers.events.evt3_join import Joiner
from drivers.events.header import evt3_header

MOST_QUEUED_BYTES = 1 << 30  # Five seconds of the EVK4's link. Beyond it the take ends, rather than gain a hole.
RESERVE_BYTES = 256 << 20  # The take ends while there is still room to finish it.

_SYNC_EVERY = 0.5


class Recorder:
    """`write` and `note` never wait. Once `failure` is set, the owner should `finish`."""

    def __init__(self, parent: Path, take: Take, calibration: DriftCalibration | None) -> None:
        self.take = take
        self.failure: str | None = None
        self.written_bytes = 0
        self._queued_bytes = 0
        self._queue: SimpleQueue[bytes | Entry | Ending] = SimpleQueue()
        self._joiner = Joiner()
        self.started = False
        try:
            self.folder = _prepare(parent, take, calibration)
        except OSError as error:
            raise UserError(f"Cannot record to {parent}: {error.strerror}. Choose another folder.") from None
        self._thread = threading.Thread(target=self._run, name="recorder")
        self._thread.start()

    @property
    def done(self) -> bool:
        """Whether the take is closed and has its verdict."""
        return not self._thread.is_alive()

    def write(self, words: np.ndarray, stream_us: int) -> None:
        """`stream_us` is the sensor's time at the end of `words`."""
        words = self._joiner.feed(words)
        if not len(words):
            return
        if not self.started:
            first_us = int(words[0] & 0xFFF) << 12
            self.take.clock_offset_us, self.started = (stream_us - first_us) // WRAP_US * WRAP_US, True
        if self._queued_bytes - self.written_bytes > MOST_QUEUED_BYTES:
            self.failure = self.failure or "The disk could not keep up. Record to a faster one."
        if not self.failure:
            self._queued_bytes += words.nbytes
            self._queue.put(words.tobytes())

    def note(self, entry: Entry) -> None:
        """Moves the entry from the camera's running clock to the file's."""
        self._queue.put(entry.model_copy(update={"t_us": entry.t_us - self.take.clock_offset_us}))

    def finish(self, ending: Ending) -> None:
        self._queue.put(ending)

    def join(self) -> None:
        self._thread.join()

    def _run(self) -> None:
        try:
            with (self.folder / EVENTS).open("ab") as events, (self.folder / JOURNAL).open("ab") as journal:
                self.take.ending = self._copy(events, journal)
        except OSError as error:
            self.failure = f"Writing to {self.folder} failed: {error.strerror}."
        self._conclude()

    def _copy(self, events: BufferedWriter, journal: BufferedWriter) -> Ending:
        synced = time.monotonic()
        while True:
            try:
                item = self._queue.get(timeout=_SYNC_EVERY)
            except Empty:
                item = b""
            if isinstance(item, Entry):
                journal.write(item.line())
            elif isinstance(item, bytes):
                self.written_bytes += events.write(item)
            if isinstance(item, Ending) or time.monotonic() - synced >= _SYNC_EVERY:
                synced = time.monotonic()
                for file in (events, journal):
                    file.flush()
                    os.fsync(file.fileno())
                if shutil.disk_usage(self.folder).free < RESERVE_BYTES and not isinstance(item, Ending):
                    self.failure = self.failure or "The disk is nearly full. Free some space."
            if isinstance(item, Ending):
                return item

    def _conclude(self) -> None:
        take, reasons = self.take, [self.failure] if self.failure else []
        if reasons:
            take.ending = Ending.FAILED
        try:
            take.save(self.folder / METADATA)
            take.verdict = judge(Source(self.folder), take, reasons)
            take.save(self.folder / METADATA)
        except (OSError, UserError) as error:
            take.verdict = Verdict(good=False, faults=[*reasons, f"The take could not be read back: {error}"])


def _prepare(parent: Path, take: Take, calibration: DriftCalibration | None) -> Path:
    """Makes a folder that already opens as a take."""
    parent.mkdir(parents=True, exist_ok=True)
    if (free := shutil.disk_usage(parent).free) < 2 * RESERVE_BYTES:
        raise UserError(f"Only {free / 1e6:.0f} MB are free in {parent}. Free some space or choose another folder.")
    folder = new_folder(parent, take.started)
    camera = take.camera
    header = {"date": f"{take.started:%Y-%m-%d %H:%M:%S}", "serial_number": camera.serial, "camera": camera.model}
    if camera.settings.roi:
        header["roi"] = str(camera.settings.roi)
    (folder / EVENTS).write_bytes(evt3_header(camera.size, header))
    take.save(folder / METADATA)
    if calibration:
        calibration.save(folder / CALIBRATION)
    return folder
