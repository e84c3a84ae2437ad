"""Watches the folder of takes, recovers those that were cut off, and changes them without making the caller wait."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from capture_app.common.priority import lower_priority
from capture_app.core.take_filter import sort_takes
from capture_app.core.trash import move_to_trash
from capture_app.quality.recovery import recover_entries
from capture_app.schema.labels import LABELS, Labels
from capture_app.schema.take import EVENTS
from capture_app.storage.library import LibraryEntry, edit_labels, is_take, read_entry
from drivers.errors import UserError, explain
from drivers.worker import Worker

_EVERY = 1.5
_SHOW_EVERY = 0.3  # While a large folder is first read.
_MAX_BUSY = 0.02  # The share of the time that looking for changes may take.

Stamp = tuple[int, ...]
LabelChanges = Mapping[Path, Mapping[str, object]]  # New values of some fields, for each take.


def _stamp(take: Path) -> Stamp:
    """The app replaces files, which shows on their folder. Other programs may write them in place."""
    stamp = [take.stat().st_mtime_ns]
    for name in (LABELS, EVENTS):
        with suppress(OSError):
            stamp.append((take / name).stat().st_mtime_ns)
    return tuple(stamp)


class TakeLibrary:
    """`takes` is replaced whole, and only when something has changed. The newest come first.

    A change shows in `takes` at once, and reaches the disk on another thread: a recording can hold a sync up for
    seconds. If it fails there, `problem` says so and `takes` goes back to what is stored.
    """

    def __init__(self, folder: Path) -> None:
        self.folder, self.news, self.problem = folder, "", ""
        self.takes: list[LibraryEntry] | None = None
        self.complete = False  # Whether the folder has been read to its end.
        self._entries: dict[Path, LibraryEntry] = {}
        self._stamps: dict[Path, Stamp] = {}
        self._unwritten: Counter[Path] = Counter()
        self._unwritten_labels: dict[Path, Labels] = {}
        self._touched: set[Path] = set()  # Since the scan began, so what it read of them is out of date.
        self._lock = threading.Lock()
        self._writer = ThreadPoolExecutor(1, "library writer")
        self._wake, self._closed = threading.Event(), False
        self._thread = Worker("library", self._run, self._fail)

    def entry(self, take: Path) -> LibraryEntry | None:
        return self._entries.get(take)

    def labels(self, take: Path) -> Labels:
        """Of any take, listed or not, with the changes that are yet to be written."""
        if labels := self._unwritten_labels.get(take):
            return labels
        with self._lock:
            entry, stamp = self._entries.get(take), self._stamps.get(take)
        return entry.labels if entry and entry.take and stamp == _stamp(take) else Labels.of(take)

    def shown_labels(self, take: Path) -> Labels:
        """For a screen's refresh: it reads no file if the take is listed, and never fails."""
        if entry := self.entry(take):
            return entry.labels
        with suppress(OSError, UserError):
            return self.labels(take)
        return Labels()

    def relabel(self, old: LabelChanges, changes: LabelChanges) -> None:
        labelled = {take: self.labels(take).model_copy(update=fields) for take, fields in changes.items()}
        with self._lock:
            for take, labels in labelled.items():
                self._unwritten_labels[take] = labels
                if entry := self._entries.get(take):
                    self._entries[take] = replace(entry, labels=labels)
                self._queue(take, partial(edit_labels, take, old[take], changes[take]))
            self._publish()

    def trash(self, takes: Iterable[Path]) -> None:
        with self._lock:
            for take in takes:
                self._entries.pop(take, None)
                self._queue(take, partial(move_to_trash, take))
            self._publish()

    def flush(self) -> None:
        """Waits until every change is on the disk, for another process to read."""
        self._writer.submit(lambda: None).result()

    def rescan(self, take: Path | None = None) -> None:
        if take:
            self._stamps.pop(take, None)
        self._wake.set()

    def close(self) -> None:
        self._closed = True
        self._wake.set()
        self._writer.shutdown()
        self._thread.join()

    def _queue(self, take: Path, write: Callable[[], object]) -> None:
        self._unwritten[take] += 1
        self._writer.submit(self._write, take, write)

    def _write(self, take: Path, write: Callable[[], object]) -> None:
        try:
            write()
        except Exception as error:
            self.problem = f"{take.name} was not changed. {explain(error)}"
        with self._lock:
            self._unwritten[take] -= 1
            if not self._unwritten[take]:
                del self._unwritten[take]
                self._unwritten_labels.pop(take, None)
            self._touched.add(take)
            self._stamps.pop(take, None)
            if not self._unwritten:
                self._wake.set()

    def _run(self) -> None:
        lower_priority()
        recovered = None
        while not self._closed:
            self._wake.clear()
            folder, started = self.folder, time.thread_time()
            with suppress(OSError):  # The disk may be unplugged, and come back.
                self._scan(folder)
                if recovered != folder:
                    recovered = folder
                    if names := ", ".join(recover_entries(self.takes or (), self._check_open)):
                        self.news = f"Cut off and recovered: {names}. See the library."
                    continue
            self._wake.wait(min(max(_EVERY, (time.thread_time() - started) / _MAX_BUSY), 4 * _EVERY))

    def _fail(self, error: BaseException) -> None:
        self.news = f"The library is no longer kept up to date. {explain(error)}"

    def _scan(self, parent: Path) -> None:
        with self._lock:
            self._touched.clear()
        stamps = {}
        for folder in parent.glob("[!.]*"):
            with suppress(FileNotFoundError):
                stamps[folder] = _stamp(folder)
        fresh: dict[Path, LibraryEntry | None] = dict.fromkeys(self._entries.copy().keys() - stamps.keys())
        shown = time.monotonic()
        for folder in sorted(stamps, key=stamps.__getitem__, reverse=True):
            self._check_open(0)
            old = self._entries.get(folder)
            if not old or self._stamps.get(folder) != stamps[folder] or (old.take and not old.take.verdict):
                fresh[folder] = read_entry(folder) if is_take(folder) else None
            if time.monotonic() - shown > _SHOW_EVERY and fresh:
                self._merge(fresh, stamps, complete=False)
                fresh, shown = {}, time.monotonic()
        self._merge(fresh, stamps, complete=True)

    def _merge(self, fresh: dict[Path, LibraryEntry | None], stamps: dict[Path, Stamp], complete: bool) -> None:
        with self._lock:
            changed = self.takes is None or (complete and not self.complete)
            for folder, entry in fresh.items():
                if folder in self._touched or folder in self._unwritten:
                    continue
                changed |= entry != self._entries.get(folder)
                if entry:
                    self._entries[folder], self._stamps[folder] = entry, stamps[folder]
                else:
                    self._entries.pop(folder, None)
            if changed:
                self._publish()
                self.complete = complete

    def _publish(self) -> None:
        self.takes = sort_takes(self._entries.values(), "date", descending=True)

    def _check_open(self, _: float) -> None:
        if self._closed:
            raise InterruptedError
