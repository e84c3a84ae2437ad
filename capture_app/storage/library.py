"""A folder of takes."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Any

from filelock import Timeout
from pydantic import ValidationError

from capture_app.schema.damage import CycleVerdict
from capture_app.schema.labels import LABELS, CycleLabel, Labels
from capture_app.schema.take import EVENTS, METADATA, THUMBNAILS, Take
from capture_app.storage.staging import locked
from drivers.errors import UserError, explain

_MAX_NAME = 50
_LABELLING, _LABELLING_WAIT_S = ".labelling", 60


@dataclass(frozen=True)
class LibraryEntry:
    """A take that cannot be read is listed too, with its `problem`."""

    folder: Path
    take: Take | None
    labels: Labels
    size_bytes: int = 0
    thumbnails: tuple[Path, ...] = ()
    problem: str = ""

    @property
    def resized(self) -> bool:
        """Whether its events were cut short or added to after the verdict. Other damage shows only on reading them."""
        return bool(self.take and self.take.verdict and self.take.verdict.file_bytes not in (None, self.size_bytes))

    @property
    def usable(self) -> bool:
        """The operator's choice outranks the verdict."""
        good = bool(self.take and self.take.verdict and self.take.verdict.good)
        return self.labels.choice == "keep" or (good and self.labels.choice != "reject")


def is_take(folder: Path) -> bool:
    return (folder / EVENTS).is_file() or (folder / METADATA).is_file()


def take_folders(parent: Path) -> list[Path]:
    return sorted(folder for folder in parent.glob("[!.]*") if is_take(folder))


def holds_takes(folder: Path) -> bool:
    return folder.is_dir() and not is_take(folder) and bool(take_folders(folder))


def read_entry(folder: Path) -> LibraryEntry:
    try:
        thumbnails = tuple(sorted((folder / THUMBNAILS).glob("*.jpg")))
        take, size = Take.of(folder), (folder / EVENTS).stat().st_size
        return LibraryEntry(folder, take, Labels.of(folder), size, thumbnails)
    except (OSError, UserError) as error:
        return LibraryEntry(folder, None, Labels(), problem=explain(error))


def read_entries(parent: Path) -> Iterator[LibraryEntry]:
    return map(read_entry, take_folders(parent))


def new_folder(parent: Path, started: datetime, scene: str) -> Path:
    """Creating the folder is what claims the name, so two recorders cannot get the same one."""
    if stem := re.sub(r'[\x00-\x1f<>:"/\\|?*.\s]+', "_", scene).strip("_-")[:_MAX_NAME]:
        numbered = (re.fullmatch(rf"{re.escape(stem)}_([0-9]{{3,9}})", path.name) for path in parent.iterdir())
        names = (f"{stem}_{n:03d}" for n in count(max((int(name[1]) for name in numbered if name), default=0) + 1))
    else:
        names = (f"take_{started:%Y%m%d_%H%M%S}" + f"_{n}" * (n > 1) for n in count(1))
    while True:
        with suppress(FileExistsError):
            (folder := parent / next(names)).mkdir()
            return folder


def _update_labels(take: Path, update: Callable[[Labels], Labels]) -> None:
    if not take.is_dir():
        raise UserError(f"{take} is not a take's folder, so it cannot be labelled.")
    try:
        with locked(take / _LABELLING, _LABELLING_WAIT_S):
            update(Labels.of(take)).save(take / LABELS)
    except Timeout:
        raise UserError(f"Another program keeps changing the labels of {take}. Try again.") from None
    except ValidationError as error:
        fault = error.errors()[0]
        raise UserError(f"{' '.join(['The label', *map(str, fault['loc'])])} is not valid: {fault['msg']}.") from None


def relabel(take: Path, **changes: object) -> None:
    _update_labels(take, lambda labels: Labels.model_validate(labels.model_dump() | changes))


def edit_labels(take: Path, old: Mapping[str, Any], new: Mapping[str, Any]) -> None:
    """Takes some fields from `old` to `new`. The tags, markers and cycles' labels that others set meanwhile stay."""

    def merged(stored: Any, name: str) -> Any:
        if not isinstance(stored, tuple) or stored == old[name]:
            return new[name]
        kept = [one for one in stored if one in new[name] or one not in old[name]]
        kept += [one for one in new[name] if one not in old[name] and one not in stored]
        return sorted(kept, key=lambda one: getattr(one, "t_us", 0))

    _update_labels(
        take, lambda labels: Labels(**dict(labels) | {name: merged(getattr(labels, name), name) for name in new})
    )


def label_cycle(take: Path, cycle: CycleVerdict, **changes: object) -> None:
    """Changes its `choice`, `start_us` or `end_us`."""

    def update(labels: Labels) -> Labels:
        label = CycleLabel.model_validate(labels.cycle(cycle).model_dump() | changes)  # It makes ints of numbers.
        for t_us in (getattr(label, end) for end in changes.keys() & {"start_us", "end_us"}):
            if t_us is not None and not cycle.start_us <= t_us <= cycle.end_us:
                span = f"{cycle.start_us:,} to {cycle.end_us:,} µs"
                raise UserError(f"{t_us:,} µs is not in cycle {cycle.index}, which runs from {span}.")
        return labels.with_cycle(cycle, **changes)

    _update_labels(take, update)


def add_marker(take: Path, t_us: int, text: str = "") -> None:
    _update_labels(take, lambda labels: labels.with_marker(t_us, text))
