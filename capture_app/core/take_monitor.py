"""Judges a take's cycles while it is recorded, and can end it once enough of them are good."""

import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from capture_app.acquisition.commands import Send
from capture_app.acquisition.engine import CaptureEngine
from capture_app.common.priority import lower_priority
from capture_app.quality.live_verdicts import follow
from capture_app.schema.damage import CycleVerdict
from drivers.errors import explain
from drivers.worker import Worker

MAX_BAD_IN_A_ROW = 10

_POLL = 0.1
_MAX_YIELDS = 15  # Polls for one keyframe. A preview that has stalled must not hold the verdicts up.
_BREATH, _MAX_SPREAD_BYTES = 0.004, 128 << 20  # Pauses between reads spread an opening's work, up to a backlog.


class TakeMonitor:
    """Follows the take's file on a thread of its own, so it misses nothing however far behind it falls.

    With `good_cycles`, it ends the take when that many are in, or when there is no more hope of them.

    With `preview_busy`, it runs at a low priority, and waits while the preview works towards a keyframe. Beside a
    capture engine in the same process it must not: a thread of low priority can sit on the GIL.
    """

    def __init__(
        self, folder: Path, send: Send, good_cycles: int | None = None, preview_busy: Callable[[], bool] | None = None
    ) -> None:
        self.folder, self.good_cycles = folder, good_cycles
        self.cycles: list[CycleVerdict] = []  # The whole ones so far.
        self.fault = ""  # Of the cycle under way.
        self.problem = ""  # Why it gave up.
        self._send, self._preview_busy, self._yields = send, preview_busy, 0
        self._stopping = threading.Event()
        self.thread = Worker("take monitor", self._run, self._fail)

    @property
    def good(self) -> int:
        return sum(cycle.good for cycle in self.cycles)

    @property
    def stopping(self) -> bool:
        return self._stopping.is_set()

    def stop(self) -> None:
        self._stopping.set()

    def close(self) -> None:
        self.stop()
        self.thread.join()

    def _run(self) -> None:
        if self._preview_busy:
            lower_priority()
        with suppress(InterruptedError):
            ending = False
            for live in follow(self.folder, self._pause):
                self.cycles, self.fault = live.cycles, live.fault
                hopeless = live.bad_in_a_row >= MAX_BAD_IN_A_ROW
                if self.good_cycles and not ending and (ending := self.good >= self.good_cycles or hopeless):
                    self.problem = f"{MAX_BAD_IN_A_ROW} cycles in a row were bad, so the take was ended." * hopeless
                    self._send(CaptureEngine.complete, self.folder)

    def _pause(self, unread_bytes: int) -> None:
        spread = bool(self._preview_busy) and unread_bytes < _MAX_SPREAD_BYTES
        self._wait(_BREATH * spread if unread_bytes else _POLL)
        while (busy := self._preview_busy and self._preview_busy()) and self._yields < _MAX_YIELDS:
            self._yields += 1
            self._wait(_POLL)
        if not busy:
            self._yields = 0

    def _wait(self, seconds: float) -> None:
        if self._stopping.wait(seconds):
            raise InterruptedError

    def _fail(self, error: BaseException) -> None:
        """The take goes on: its operator can still stop it."""
        self.problem = f"The cycles are no longer checked, so stop the take yourself. {explain(error)}"
