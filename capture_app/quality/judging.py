"""Gives each take its verdict. For the window and the commands, that happens in a process of its own."""

import logging
import signal
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from multiprocessing.connection import wait
from pathlib import Path

from capture_app.acquisition.recorder import RecordedTake
from capture_app.acquisition.status import TakeStatus
from capture_app.common.allocator import share_freed_memory
from capture_app.common.child_process import CONTEXT, Connection, start_child
from capture_app.common.priority import lower_process_priority
from capture_app.quality.live_verdicts import LiveVerdicts, TakeFollower
from capture_app.quality.recovery import being_recorded
from capture_app.quality.scoring import scored
from capture_app.quality.verdict import judge
from capture_app.schema.take import METADATA, Verdict
from capture_app.storage.source import Source
from drivers.errors import FormatError, explain

_log = logging.getLogger(__name__)


def _unchecked(reason: str, faults: tuple[str, ...] = ()) -> Verdict:
    """It is never stored, so the take is judged again when it is next opened."""
    return Verdict(good=False, faults=[*faults, f"The take could not be read back: {reason}"])


def judge_recorded(recorded: RecordedTake, follower: TakeFollower | None = None) -> Verdict:
    """Stores the verdict in the take. Whatever goes wrong is told in the verdict."""
    (folder, take, faults), started = recorded, time.monotonic()
    try:
        take.verdict = judge((follower and follower.finish()) or scored(Source(folder)), take, faults)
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


def _serve(owner: Connection, takes: Connection) -> None:
    def tell(folder: Path, news: LiveVerdicts | Verdict) -> None:
        with telling, suppress(ConnectionError):  # The window has gone, and the verdict is stored.
            owner.send((folder, news))

    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # The capture process may yet have a last take to hand over.
    lower_process_priority()
    share_freed_memory()
    telling, pipes, followers = threading.Lock(), [owner, takes], dict[Path, TakeFollower]()
    while takes in pipes:
        pipe = owner if owner in wait(pipes) else takes
        try:
            message = pipe.recv()
        except (EOFError, ConnectionError):
            pipes.remove(pipe)
            continue
        if isinstance(message, RecordedTake):
            tell(message.folder, judge_recorded(message, followers.pop(message.folder, None)))
        elif being_recorded(message):  # Or it has been handed over already.
            followers[message] = TakeFollower(message, partial(tell, message))
    for follower in followers.values():
        follower.close()


class VerdictProcess:
    """Hears of closed takes through its `inbox`, so it needs no window, and it ends when nothing holds that open."""

    def __init__(self) -> None:
        self._takes, self.inbox = CONTEXT.Pipe(duplex=False)
        self._verdicts: dict[Path, Verdict] = {}
        self._listeners: dict[Path, Callable[[LiveVerdicts], None]] = {}
        self._pipe, self._process = start_child("verdict", _serve, self._takes)

    def follow(self, folder: Path, listener: Callable[[LiveVerdicts], None]) -> None:
        """Has it analyse a take as it grows. `poll` calls the listener."""
        if not self._process.is_alive():
            self._restart()
        self._verdicts.pop(folder, None)  # Of a deleted take with the same name.
        self._listeners[folder] = listener
        with suppress(ConnectionError):  # `poll` notices.
            self._pipe.send(folder)

    def with_verdicts(self, takes: list[TakeStatus]) -> list[TakeStatus]:
        self.poll([take.folder for take in takes if take.closed])
        return [replace(take, verdict=self._verdicts.get(take.folder)) for take in takes]

    def judge(self, recorded: RecordedTake) -> Verdict:
        """Waits for it."""
        self.poll()
        self.inbox.send(recorded)
        while recorded.folder not in self._verdicts:
            self._pipe.poll(None)
            self.poll([recorded.folder])
        return self._verdicts[recorded.folder]

    def poll(self, handed_over: Sequence[Path] = ()) -> None:
        """Never waits. If the process has died, the takes that await it say so, and another is started."""
        try:
            while self._pipe.poll():
                folder, news = self._pipe.recv()
                if isinstance(news, Verdict):
                    self._verdicts[folder] = news
                    self._listeners.pop(folder, None)
                else:
                    self._listeners[folder](news)
        except (EOFError, ConnectionError):
            if (waiting := [folder for folder in handed_over if folder not in self._verdicts]) or self._listeners:
                status = self._restart()
                reason = f"its check ended with status {status}. Run `info` on it."
                self._verdicts |= dict.fromkeys(waiting, _unchecked(reason))
                while self._listeners:
                    self._listeners.popitem()[1](LiveVerdicts(failure=f"The check ended with status {status}."))

    def close(self) -> None:
        """After the capture process. Waits for the last verdict."""
        self.inbox.close()
        self._takes.close()
        self._pipe.close()
        self._process.join()

    def _restart(self) -> int | None:
        """Returns the status that the last one ended with."""
        self._pipe.close()
        self._process.join()
        _log.error("The verdict process ended with status %s", status := self._process.exitcode)
        self._pipe, self._process = start_child("verdict", _serve, self._takes)
        return status
