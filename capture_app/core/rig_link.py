"""The window's connection to the capture process."""

import shutil
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from queue import Empty, Queue
from typing import Any

from capture_app.acquisition.commands import Arguments, Command
from capture_app.acquisition.engine import CaptureEngine
from capture_app.acquisition.process import CaptureConfig, CaptureProcess
from capture_app.acquisition.ring_buffer import RingBuffer
from capture_app.acquisition.status import CaptureStatus, TakeStatus
from capture_app.common.paths import existing_parent
from capture_app.core.preview.feeds import RigFeed
from capture_app.core.take_monitor import TakeMonitor
from capture_app.quality.judging import VerdictProcess
from capture_app.schema.drift import DriftCalibration
from drivers.errors import UserError, explain
from drivers.worker import Worker

_POLL = 0.05


def free_bytes(folder: Path) -> int | None:
    try:
        return shutil.disk_usage(existing_parent(folder)).free
    except OSError:
        return None


class RigLink:
    """No method waits. A link that replaces another lets that one release the devices first."""

    def __init__(self, launch: CaptureConfig, folder: Path, after: "RigLink | None" = None) -> None:
        self.folder = folder
        self.status: CaptureStatus | None = None
        self._status_at = time.monotonic()
        self.calibrations: Sequence[DriftCalibration] = ()
        self.monitor: TakeMonitor | None = None  # Of the latest take.
        self.result = ""
        self.free_bytes: int | None = None
        self.message = "Starting the rig…"
        self.lost = False
        self.refusals: deque[str] = deque(maxlen=10)
        self._records_asked = self._records_done = 0
        self._followed: Path | None = None
        self._ring = RingBuffer()
        self._requests: Queue[tuple[Callable[..., object], tuple[Any, ...], dict[str, Any]] | None] = Queue()
        self.thread = Worker("rig link", lambda: self._run(launch, after), self._fail)

    @property
    def fault(self) -> str | None:
        return self.message if self.lost else self.status.fault if self.status else None

    @property
    def take(self) -> TakeStatus | None:
        """The one being recorded."""
        takes = self.status.takes if self.status and not self.lost else []
        return takes[-1] if takes and takes[-1].recording else None

    @property
    def take_time_us(self) -> int | None:
        """Now, on the clock of the take being recorded. The status is up to one poll old."""
        age_us, take = round(1e6 * (time.monotonic() - self._status_at)), self.take
        return take.t_us + age_us if take and take.t_us is not None else None

    @property
    def busy(self) -> bool:
        """Whether a take is on its way, being recorded or being checked."""
        takes = self.status.takes if self.status else []
        return not self.lost and (self._records_asked > self._records_done or any(not take.verdict for take in takes))

    def feed(self) -> RigFeed:
        def status() -> CaptureStatus:
            assert self.status is not None
            return self.status

        return RigFeed(RingBuffer(self._ring.name), status, self.calibrations)

    def send(self, command: Command[Arguments, object], /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> None:
        """If the engine refuses, the reason goes to `refusals`."""
        if not self.lost:
            self._records_asked += command is CaptureEngine.record_or_stop
            self._requests.put((command, args, kwargs))

    def stop(self) -> None:
        self._requests.put(None)

    def _run(self, launch: CaptureConfig, after: "RigLink | None") -> None:
        def announce(message: str) -> None:
            self.message = message

        if after:
            after.thread.join()
        with (
            closing(self._ring),
            closing(VerdictProcess()) as verdicts,
            closing(CaptureProcess(launch, self._ring, announce, verdicts.inbox)) as process,
        ):
            self.calibrations, self.result = process.ready.calibrations, process.ready.result
            self.status, self.message = process.ready.status, ""
            self._relay(process, verdicts)

    def _fail(self, error: BaseException) -> None:
        self.message, self.lost = explain(error), True

    def _relay(self, process: CaptureProcess, verdicts: VerdictProcess) -> None:
        def refresh() -> None:
            latest, at = process.call(CaptureEngine.status), time.monotonic()
            self.status, self._status_at = replace(latest, takes=verdicts.with_verdicts(latest.takes)), at
            if (take := self.take) and take.folder != self._followed:
                self.monitor = TakeMonitor(take.folder, self.send, take.good_cycles_wanted)
                verdicts.follow(take.folder, self.monitor.update)
            self._followed = take.folder if take else None

        while True:
            try:
                request = self._requests.get(timeout=_POLL)
            except Empty:
                self.free_bytes = free_bytes(self.folder)
                refresh()
                continue
            if request is None:
                break
            command, args, kwargs = request
            try:
                process.call(command, *args, **kwargs)
            except UserError as error:
                self.refusals.append(str(error))
            refresh()
            self._records_done += command is CaptureEngine.record_or_stop
        if self.take and not self.take.stopping:
            process.call(CaptureEngine.stop)
