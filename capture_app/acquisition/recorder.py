"""Writes one take, on a thread of its own so that a slow disk holds up neither the camera nor the lens."""

import logging
import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import NamedTuple

import numpy as np

from capture_app.acquisition.take_files import TakeFiles
from capture_app.common.stay_awake import stay_awake
from capture_app.schema.drift import DriftCalibration
from capture_app.schema.journal import JournalEntry
from capture_app.schema.labels import Labels
from capture_app.schema.take import JOURNAL, METADATA, Ending, Take
from drivers.errors import UserError, explain
from drivers.formats.evt3 import WRAP_US
from drivers.formats.evt3_join import Joiner
from drivers.worker import Worker

MAX_QUEUED_BYTES = 1 << 30  # Five seconds of the EVK4's link. Beyond it the take ends, rather than gain a hole.

_SYNC_EVERY = 0.4
_STALL = 2.0
_log = logging.getLogger(__name__)


class RecordedTake(NamedTuple):
    """A closed take, with what the recorder knows even if the disk would not store it."""

    folder: Path
    take: Take
    faults: tuple[str, ...]


OnRecorded = Callable[[RecordedTake], object]


class Recorder:
    """`write` and `note` never wait. Once `failure` is set, the owner should `finish`.

    `on_recorded` hears of the take on the recorder's thread, however it ends.
    """

    def __init__(
        self, parent: Path, take: Take, labels: Labels, calibration: DriftCalibration | None, on_recorded: OnRecorded
    ) -> None:
        self.take, self._on_recorded = take, on_recorded
        self.failure: str | None = None
        self.written_bytes = 0
        self.started = False
        self._queued_bytes = self._queued_us = 0
        self._queue: SimpleQueue[tuple[memoryview, int, int] | JournalEntry | DriftCalibration | Ending] = SimpleQueue()
        self._joiner = Joiner()
        self._latest = JournalEntry(kind="start", host_s=0, t_us=0)
        try:
            self._files = TakeFiles(parent, take, labels, calibration)
        except OSError as error:
            raise UserError(f"Cannot record to {parent}: {error.strerror}. Choose another folder.") from None
        self.folder = self._files.folder
        self._thread = Worker("recorder", self._run, self._fail)

    @property
    def done(self) -> bool:
        """Whether the take is closed and handed over."""
        return not self._thread.is_alive()

    def write(self, words: np.ndarray, stream_us: int) -> None:
        """`stream_us` is the sensor's time at the end of `words`."""
        words = self._joiner.feed(words)
        if not len(words):
            return
        if not self.started:
            self._queued_us = first_us = int(words[0] & 0xFFF) << 12
            self.take.clock_offset_us, self.started = (stream_us - first_us) // WRAP_US * WRAP_US, True
        if self._queued_bytes - self.written_bytes > MAX_QUEUED_BYTES:
            self.failure = self.failure or "The disk could not keep up. Record to a faster one."
        if not self.failure:
            self._queued_bytes += words.nbytes
            start_us, self._queued_us = self._queued_us, stream_us - self.take.clock_offset_us
            self._queue.put((words.data, start_us, self._queued_us))

    def note(self, entry: JournalEntry) -> None:
        """Moves the entry from the camera's running clock to the file's."""
        self._queue.put(entry.model_copy(update={"t_us": entry.t_us - self.take.clock_offset_us}))

    def keep_calibration(self, calibration: DriftCalibration) -> None:
        self._queue.put(calibration)

    def finish(self, ending: Ending) -> None:
        self._queue.put(ending)

    def join(self) -> None:
        self._thread.join()

    def _run(self) -> None:
        with stay_awake(), closing(self._files) as files:
            try:
                self.take.ending = self._copy()
            except OSError as error:
                self.failure = f"Writing to the disk failed: {error.strerror}."
            finally:
                files.make_room()
            with suppress(OSError):  # The journal is open already, so it may take what take.json no longer can.
                if self.failure:
                    self.take.ending = Ending.FAILED
                    self._remark("fault", message=self.failure)
                self._remark("end", ending=self.take.ending)
                files.sync()
            if files.deleted:
                files.restore()
        with suppress(OSError):
            files.note_checksum(JOURNAL)
        self._hand_over()

    def _fail(self, error: BaseException) -> None:
        self.failure, self.take.ending = f"Recording failed. {explain(error)}", Ending.FAILED
        self._hand_over()

    def _hand_over(self) -> None:
        _log.info("Closed %s: %s, %d bytes. %s", self.folder, self.take.ending, self.written_bytes, self.failure or "")
        self._on_recorded(RecordedTake(self.folder, self.take, (self.failure,) if self.failure else ()))

    def _copy(self) -> Ending:
        files, synced, placed = self._files, time.monotonic(), False
        while True:
            try:
                item = self._queue.get(timeout=_SYNC_EVERY)
            except Empty:
                item = None
            if isinstance(item, Ending):
                files.sync()
                self._check_folder()
                return item
            if isinstance(item, JournalEntry):
                self._latest = item
                files.journal.write(item.line())
            elif isinstance(item, DriftCalibration):
                files.keep_calibration(item)
            elif item:
                self.written_bytes += files.write_events(*item)
            if self.started and not placed:  # Only now are the clock's offset and the camera's settings known.
                placed = True
                with suppress(OSError):
                    self.take.save(self.folder / METADATA)
            if time.monotonic() - synced >= _SYNC_EVERY:
                files.sync()
                if (waited := time.monotonic() - synced) > _STALL + _SYNC_EVERY:
                    self._remark("warning", message=f"The disk stalled for {waited:.0f} s.")
                synced = time.monotonic()
                self._check_folder()
                if files.nearly_full:
                    self.failure = self.failure or "The disk is nearly full. Free some space."

    def _check_folder(self) -> None:
        if self._files.deleted:
            self.failure = "Its folder was deleted while it was recorded. What came before has been written again."

    def _remark(self, kind: str, **details: str) -> None:
        self._files.journal.write(self._latest.model_copy(update={"kind": kind, "details": details}).line())
