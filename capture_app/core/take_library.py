"""Watches the folder of takes, and recovers those that were cut off."""

import threading
from contextlib import suppress
from pathlib import Path

from capture_app.common.priority import lower_priority
from capture_app.quality.recovery import recover_all
from capture_app.storage.library import LibraryEntry, read_entry, take_folders
from drivers.errors import explain
from drivers.worker import Worker

_EVERY = 1.5


class TakeLibrary:
    """`takes` is replaced whole, and only when something has changed. The newest come first."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.news = folder, ""
        self.takes: list[LibraryEntry] | None = None
        self._known: dict[Path, tuple[int, LibraryEntry]] = {}
        self._wake, self._closed = threading.Event(), False
        self._thread = Worker("library", self._run, self._fail)

    def rescan(self, take: Path) -> None:
        self._known.pop(take, None)
        self._wake.set()

    def close(self) -> None:
        self._closed = True
        self._wake.set()
        self._thread.join()

    def _run(self) -> None:
        lower_priority()
        recovered = None
        while not self._closed:
            self._wake.clear()
            with suppress(OSError):  # The disk may be unplugged, and come back.
                self._scan()
                if recovered != self.folder:
                    if names := ", ".join(recover_all(recovered := self.folder, self._check_open)):
                        self.news = f"Cut off and recovered: {names}. See the library."
                    continue
            self._wake.wait(_EVERY)

    def _fail(self, error: BaseException) -> None:
        self.news = f"The library is no longer kept up to date. {explain(error)}"

    def _scan(self) -> None:
        known = {}
        for folder in take_folders(self.folder):
            changed, old = folder.stat().st_mtime_ns, self._known.get(folder)
            settled = old and old[0] == changed and (not old[1].take or old[1].take.verdict)
            known[folder] = old if old and settled else (changed, read_entry(folder))
        self._known = known
        takes = [take for _, take in known.copy().values()]
        takes.sort(key=lambda item: item.take.started.timestamp() if item.take else 0, reverse=True)
        if takes != self.takes:
            self.takes = takes

    def _check_open(self, _: float) -> None:
        if self._closed:
            raise InterruptedError
