"""Brings a folder of results, a batch or a published set, up to date with a folder of takes.

New results wait in a hidden folder until all are made. They then take their places together with the listing, so a run
that fails changes nothing. The next run uses what an interrupted one made, and completes an exchange that was cut off.
An earlier result goes only if its take has made a new one, or if the operator has ruled the take out.
"""

import hashlib
import logging
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from pathlib import Path
from traceback import clear_frames
from typing import Generic, Literal, Protocol, TypeVar

from capture_app.common.progress import Progress
from capture_app.export.earlier_results import Part, Result, is_named_after, match_results
from capture_app.export.parallel import run_takes
from capture_app.schema.labels import Labels
from capture_app.schema.output_record import RECORDS, Exchange
from capture_app.storage.library import is_take
from capture_app.storage.owned_output import NoRoom, OwnedOutput, room_for, see_through
from capture_app.storage.staging import UNFINISHED, staging_folder
from capture_app.storage.trashed_takes import forget_trashed, trashed_labels
from drivers.errors import UserError, explain

WAITING = f"{UNFINISHED}update"
EXCHANGE = f"{WAITING}/exchange.json"  # Once it is there, the update is decided.
_LISTING = ""  # In place of a take's name.


class _HasParts(Protocol):
    @property
    def parts(self) -> Sequence[Part]: ...


Made = TypeVar("Made", bound=_HasParts)


def _short(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:12]


def _waiting_folder(out: Path, name: str, part: Part) -> Path:
    return out / WAITING / _short(name) / _short(f"{part.path} {part.kind}")


def _output(out: Path, name: str, part: Part, sources: Iterable[Path] = ()) -> OwnedOutput:
    return OwnedOutput(out / part.path, part.kind, part.patterns, sources, _waiting_folder(out, name, part))


@dataclass(frozen=True)
class Order:
    """For one take's results. Plain data, so that it can be sent to a cluster."""

    folder: Path
    out: Path
    name: str
    labels: Labels
    earlier_inputs: Mapping[str, str]

    def output(self, part: Part, sources: Iterable[Path] = ()) -> OwnedOutput:
        if is_take(self.out / part.path):
            raise UserError(f"{self.out / part.path} is a take, and nothing is written into it. Choose another --out.")
        return _output(self.out, self.name, part, sources)


@dataclass
class Entry(Generic[Made]):
    """A take, an earlier result, or both."""

    name: str  # Of the result.
    state: Literal["due", "done", "failed", "left out", "gone"]
    folder: Path | None = None
    labels: Labels | None = None  # Of a take in the trash, only its choices and trims.
    earlier: Result | None = None
    made: Made | None = None
    error: str = ""
    parts: Sequence[Part] = field(default_factory=list)  # Those that the folder is to hold.


class FolderUpdate(Generic[Made]):
    def __init__(self, out: Path) -> None:
        self.out = out
        self.entries: list[Entry[Made]] = []

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Read the folder only in here, or another run may change it meanwhile."""
        if (out := self.out).is_file():
            raise UserError(f"{out} is a file. Choose another --out.")
        is_new = not out.exists()
        try:
            with room_for(out), staging_folder(out, out):
                if (out / EXCHANGE).exists():
                    self._exchange(Exchange.load(out / EXCHANGE))
                try:
                    with room_for(out):
                        yield
                except BaseException as error:
                    is_of_use = any((out / WAITING).glob(f"*/*/{RECORDS}")) and not isinstance(error, NoRoom)
                    if not (is_of_use or (out / EXCHANGE).exists()):
                        shutil.rmtree(out / WAITING, ignore_errors=True)
                    raise
        finally:
            if is_new:
                with suppress(OSError):
                    out.rmdir()

    def plan(
        self, stems: Mapping[Path, str], earlier: Sequence[Result], wants: Callable[[Labels], bool], renames: bool
    ) -> None:
        """`stems` has the name that each take asks for. With `renames`, its result's name follows that."""
        matched = match_results(stems, earlier)
        taken = {result.name.lower() for result in earlier}  # The results may be unpacked where case is ignored.
        for folder, stem in stems.items():
            before = matched.get(folder)
            entry = Entry[Made](before.name if before else "", "due", folder, earlier=before)
            try:
                entry.labels = Labels.of(folder)
                entry.state = "due" if wants(entry.labels) else "left out"
            except (OSError, UserError) as error:
                entry.state, entry.error = "failed", explain(error)
            if entry.state == "due" and (not before or (renames and not is_named_after(before.name, stem))):
                entry.name = free_name(stem, taken)
            if before:
                forget_trashed(folder.parent, before.inputs.get("take"))
            self.entries.append(entry)
        library, present = next(iter(stems)).parent, set(map(id, matched.values()))
        for before in (result for result in earlier if id(result) not in present):
            labels = trashed_labels(library, before.inputs.get("take"))
            rejected = labels and labels.choice == "reject" and not wants(labels)
            self.entries.append(Entry(before.name, "left out" if rejected else "gone", None, labels, before))
        for entry in self.entries:
            entry.parts = entry.earlier.parts if entry.earlier and entry.state != "left out" else []

    def make(
        self,
        task: Callable[[Order, int, Progress], Made],
        progress: Progress,
        on_done: Callable[[Entry[Made]], None],
        workers: int | None,
        scheduler: str | None,
    ) -> None:
        """A take that fails keeps its earlier result, and the others go on, unless it found no room to replace one."""
        due = {entry.folder: entry for entry in self.entries if entry.folder and entry.state == "due"}

        def collect(folder: Path, future: Future[Made]) -> None:
            entry = due[folder]
            if error := future.exception():
                if isinstance(error, NoRoom) and any(one.earlier for one in self.entries):
                    raise error
                logging.getLogger(__name__).error("%s failed", folder, exc_info=error)
                entry.state, entry.error = "failed", explain(error)
                shutil.rmtree(self.out / WAITING / _short(entry.name), ignore_errors=True)
            else:
                entry.made = future.result()
                entry.state, entry.parts = "done", entry.made.parts
            on_done(entry)

        tasks = {}
        for folder, entry in due.items():
            inputs = entry.earlier.inputs if entry.earlier else {}
            tasks[folder] = partial(_run, task, Order(folder, self.out, entry.name, entry.labels or Labels(), inputs))
        run_takes(tasks, progress, collect, workers, scheduler)

    def output(self, entry: Entry[Made], part: Part) -> OwnedOutput:
        """With what waits for its place, if this run made that."""
        return _output(self.out, entry.name, part) if entry.made else OwnedOutput(self.out / part.path, *part[1:])

    def listing(self, part: Part) -> OwnedOutput:
        return _output(self.out, _LISTING, part)

    @property
    def leaving(self) -> list[Part]:
        staying = {part[:2] for entry in self.entries for part in entry.parts}
        earlier = (part for entry in self.entries if entry.earlier for part in entry.earlier.parts)
        return [part for part in earlier if part[:2] not in staying]

    def commit(self, listing: Part, index: str) -> None:
        """Once the listing is written. `index` is its file that readers start from."""
        made = ((entry.name, part) for entry in self.entries if entry.made for part in entry.parts)
        arriving = [(name, *part[:2]) for name, part in made if _output(self.out, name, part).waits]
        leaving = [part[:2] for part in self.leaving]
        self._exchange(Exchange(arriving=arriving, leaving=leaving, listing=listing[:2], index=index))

    def _exchange(self, exchange: Exchange) -> None:
        out, listing = self.out, Part(*exchange.listing)
        parts = [*((name, Part(path, kind)) for name, path, kind in exchange.arriving), (_LISTING, listing)]
        *results, last = [(_output(out, *one), _waiting_folder(out, *one)) for one in parts]
        for output, made in (*results, last):
            output.prepare(made)

        def swap() -> None:
            if (last[1] / exchange.index).exists():  # So that no reader trusts a mixture.
                (out / exchange.index).unlink(missing_ok=True)
            for output, made in results:
                output.swap(made)
            for path, kind in exchange.leaving:
                OwnedOutput(out / path, kind).remove()
            last[0].swap(last[1])
            (out / EXCHANGE).unlink(missing_ok=True)
            shutil.rmtree(out / WAITING, ignore_errors=True)

        exchange.save(out / EXCHANGE)
        see_through(swap)


def _run(task: Callable[[Order, int, Progress], Made], order: Order, threads: int, progress: Progress) -> Made:
    try:
        with room_for(order.out):
            return task(order, threads, progress)
    except BaseException as error:
        # The error is kept until the run ends. Its frames must not keep the take's events and open files too.
        cause: BaseException | None = error
        while cause:
            clear_frames(cause.__traceback__)
            cause = cause.__context__
        raise


def free_name(stem: str, taken: set[str]) -> str:
    """Adds it to `taken`, which is in lower case."""
    name = next(name for n in count(1) if (name := stem + f"-{n}" * (n > 1)).lower() not in taken)
    taken.add(name.lower())
    return name
