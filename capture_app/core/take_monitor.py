"""Knows a take's cycles while it is recorded, and can end it once enough of them are good."""

from collections.abc import Sequence
from pathlib import Path

from capture_app.acquisition.commands import Send
from capture_app.acquisition.engine import CaptureEngine
from capture_app.analysis.recording_index import ScoredOpening
from capture_app.quality.live_verdicts import LiveVerdicts
from capture_app.schema.damage import CycleVerdict

MAX_BAD_IN_A_ROW = 10


class TakeMonitor:
    """With `good_cycles`, it ends the take when that many are in, or when there is no more hope of them."""

    def __init__(self, folder: Path, send: Send, good_cycles: int | None = None) -> None:
        self.folder, self.good_cycles = folder, good_cycles
        self.cycles: list[CycleVerdict] = []  # The whole ones so far.
        self.openings: Sequence[ScoredOpening] = ()
        self.fault = ""  # Of the cycle under way.
        self.problem = ""  # Why it gave up.
        self._send, self._ending = send, False

    @property
    def good(self) -> int:
        return sum(cycle.good for cycle in self.cycles)

    def update(self, live: LiveVerdicts) -> None:
        if live.failure:  # The take goes on: its operator can still stop it.
            self.problem = f"The cycles are no longer checked, so stop the take yourself. {live.failure}"
            return
        self.cycles, self.fault, hopeless = list(live.cycles), live.fault, live.bad_in_a_row >= MAX_BAD_IN_A_ROW
        self.openings = live.openings
        if self.good_cycles and not self._ending and (self.good >= self.good_cycles or hopeless):
            self.problem = f"{MAX_BAD_IN_A_ROW} cycles in a row were bad, so the take was ended." * hopeless
            self._ending = True
            self._send(CaptureEngine.complete, self.folder)
