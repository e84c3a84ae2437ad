"""Gives each take its verdict once it is recorded. For the window, that happens in a process of its own."""

import logging
import multiprocessing
import signal
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from capture_app.acquisition.process import Connection, ignore_terminal
from capture_app.acquisition.recorder import RecordedTake
from capture_app.acquisition.status import TakeStatus
from capture_app.common.logs import start_logging
from capture_app.common.priority import lower_process_priority
from capture_app.quality.verdict import judge
from capture_app.schema.take import METADATA, Verdict
from capture_app.storage.source import Source
from drivers.errors import FormatError, explain

_log = logging.getLogger(__name__)


def _unchecked(reason: str, faults: tuple[str, ...] = ()) -> Verdict:
    """It is never stored, so the take is judged again when it is next opened."""
    return Verdict(good=False, faults=[*faults, f"The take could not be read back: {reason}"])


def judge_recorded(recorded: RecordedTake) -> Verdict:
    """Stores the verdict in the take. Whatever goes wrong is told in the verdict."""
    (folder, take, faults), started = recorded, time.monotonic()
    try:
        take.verdict = judge(Source(folder), take, faults)
    except Exception as error:
        _log.exception("Judging %s failed", folder)
        return _unchecked(explain(error), faults)
    try:
        take.save(folder / METADATA)
    except OSError as error:
        take.verdict.warnings.append(f"Its folder can no longer be written to: {error.strerror}.")
    except FormatError as error:
        take.verdict.warnings.append(str(error))
    _log.info("Judged %s in %.1f s: %s", folder, time.monotonic() - started, take.verdict)
    return take.verdict


def _serve(takes: Connection, verdicts: Connection) -> None:
    ignore_terminal()
    start_logging()
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # The capture process may yet have a last take to hand over.
    lower_process_priority()
    with suppress(EOFError, ConnectionError):
        while recorded := takes.recv():
            verdict = judge_recorded(recorded)
            with suppress(ConnectionError):  # The window has gone, and the verdict is stored.
                verdicts.send((recorded.folder, verdict))


class VerdictProcess:
    """Hears of takes from the capture process itself, so it needs no window, and it ends when that process has."""

    def __init__(self) -> None:
        self._context = multiprocessing.get_context("spawn")
        self._takes, self.inbox = self._context.Pipe(duplex=False)
        self._verdicts: dict[Path, Verdict] = {}
        self._start()

    def with_verdicts(self, takes: list[TakeStatus]) -> list[TakeStatus]:
        """Never waits. If the process has died, the takes that await it say so, and another is started."""
        try:
            while self._results.poll():
                self._verdicts.update([self._results.recv()])
        except (EOFError, ConnectionError):
            if waiting := [take.folder for take in takes if take.closed and take.folder not in self._verdicts]:
                self._join()
                reason = f"its check ended with status {self._process.exitcode}. Run `info` on it."
                _log.error("The verdict process ended with status %s", self._process.exitcode)
                self._verdicts |= dict.fromkeys(waiting, _unchecked(reason))
                self._start()
        return [replace(take, verdict=self._verdicts.get(take.folder)) for take in takes]

    def close(self) -> None:
        """After the capture process. Waits for the last verdict."""
        self.inbox.close()
        self._takes.close()
        self._join()

    def _start(self) -> None:
        self._results, other_end = self._context.Pipe(duplex=False)
        self._process = self._context.Process(target=_serve, args=(self._takes, other_end), name="verdict")
        with other_end:
            self._process.start()

    def _join(self) -> None:
        self._results.close()
        self._process.join()
