"""A take that records while the script goes on."""

import threading
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from capture_app.acquisition.engine import CaptureEngine
from capture_app.acquisition.recorder import RecordedTake
from capture_app.acquisition.status import TakeStatus
from capture_app.api.recording import Recording
from capture_app.core.controller_runner import sender
from capture_app.core.take_monitor import TakeMonitor
from capture_app.quality.judging import judge_recorded
from capture_app.quality.live_verdicts import TakeFollower
from capture_app.quality.scoring import ClosureScorer
from capture_app.schema.damage import CycleVerdict
from capture_app.storage.library import add_marker
from drivers.errors import UserError
from drivers.worker import Worker

_POLL = 0.02


class RunningTake:
    """A thread of its own sees it through to its verdict, whether or not anyone waits."""

    def __init__(
        self,
        engine: CaptureEngine,
        begin: Callable[[], Path],
        ended: Callable[[], None],
        recorded: dict[Path, RecordedTake],
        delay: float,
        good_cycles: int | None,
    ) -> None:
        """`recorded` is where the engine puts each take as it closes."""
        ClosureScorer().prepare()  # Not in mid-capture.
        self.path: Path | None = None if delay else begin()  # None until the delay is over.
        self._engine, self._begin, self._ended, self._recorded = engine, begin, ended, recorded
        self._monitor: TakeMonitor | None = None
        self._error: BaseException | None = None
        self._starting = threading.Lock()
        self._stopped, self._over, self._done = threading.Event(), threading.Event(), threading.Event()
        self._thread = Worker("take", lambda: self._run(delay, good_cycles), self._fail)

    @property
    def recording(self) -> bool:
        """It counts the delay too."""
        return not self._over.is_set()

    @property
    def done(self) -> bool:
        """Whether `wait` would return at once."""
        return self._done.is_set()

    @property
    def cycles(self) -> list[CycleVerdict]:
        """The whole ones so far, judged as they come."""
        return list(self._monitor.cycles) if self._monitor else []

    def mark(self, text: str = "") -> int:
        """Sets a marker at this moment, and returns its time on the take's clock."""
        while self.path and (status := self._status()) and status.recording:
            if status.t_us is not None:
                add_marker(self.path, status.t_us, text)
                return status.t_us
            time.sleep(_POLL)  # Its first bytes are on their way.
        raise UserError("The take is not being recorded. Afterwards, use its `mark` with a time.")

    def stop(self, at_once: bool = False) -> None:
        """Returns at once. The take ends with one more opening, unless `at_once`. In the delay, it is called off."""
        with self._starting:
            self._stopped.set()
            if (status := self._status()) and status.recording:
                for _ in range((not status.stopping) + at_once):
                    self._engine.stop()

    def wait(self, timeout: float | None = None) -> Recording:
        """Returns the take once it has its verdict. After a TimeoutError, it goes on."""
        end = None if timeout is None else time.monotonic() + timeout
        while not self._done.wait(_POLL):  # On Windows, Ctrl-C cannot break into one long wait.
            if end is not None and time.monotonic() >= end:
                raise TimeoutError(f"The take is not done after {timeout:g} s.")
        if self._error:
            raise self._error
        assert self.path is not None
        return Recording(self.path)

    def join(self) -> None:
        self._thread.join()

    def _status(self) -> TakeStatus | None:
        return next((take for take in self._engine.status().takes if take.folder == self.path), None)

    def _run(self, delay: float, good_cycles: int | None) -> None:
        if not self.path:
            self._stopped.wait(delay)
            with self._starting:
                if self._stopped.is_set():
                    raise UserError("The take was stopped before it began.")
                self.path = self._begin()
        self._monitor = TakeMonitor(self.path, sender(self._engine), good_cycles)
        with closing(TakeFollower(self.path, self._monitor.update)) as follower:
            while (status := self._status()) and status.recording:
                if good_cycles and self._monitor.problem and not status.stopping:  # Nothing else would end it.
                    self.stop()
                time.sleep(_POLL)
            try:
                self._ended()
            finally:
                self._over.set()
            while (status := self._status()) and not status.closed:
                time.sleep(_POLL)
            verdict = judge_recorded(self._recorded.pop(self.path), follower)
        if verdict.file_bytes is None:
            raise UserError(f"{self.path} has no verdict. {' '.join(verdict.faults)}")
        self._monitor.cycles = verdict.cycles
        self._done.set()

    def _fail(self, error: BaseException) -> None:
        self._error = error
        self._over.set()
        self._done.set()
