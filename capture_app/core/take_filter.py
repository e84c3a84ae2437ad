"""Searches, filters and sorts a library's takes."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import date
from typing import Any, Literal, get_args

from capture_app.schema.labels import Choice
from capture_app.storage.library import LibraryEntry
from drivers.errors import UserError

VerdictKind = Literal["good", "warnings", "reshoot", "none"]
SortKey = Literal["name", "date", "scene", "tags", "length", "choice", "verdict"]


def verdict_kind(entry: LibraryEntry) -> VerdictKind:
    if not (verdict := entry.take and entry.take.verdict):
        return "none"
    return "reshoot" if not verdict.good else "warnings" if verdict.warnings else "good"


def _searchable(entry: LibraryEntry) -> str:
    labels, verdict = entry.labels, entry.take and entry.take.verdict
    remarks = [*verdict.faults, *verdict.warnings] if verdict else [entry.problem]
    markers = (marker.text for marker in labels.markers)
    return "\n".join([entry.folder.name, labels.scene, *labels.tags, labels.notes, *markers, *remarks]).casefold()


@dataclass(frozen=True)
class TakeFilter:
    """A take must meet all that is given. Case does not matter."""

    text: str = ""  # Words, each somewhere in the name, scene, tags, notes, markers or verdict.
    scene: str | None = None
    tag: str | None = None
    verdict: VerdictKind | None = None  # "good" includes those with warnings.
    choice: Choice | None = None
    since: date | None = None  # The first and the last day, as it was where the take was shot.
    until: date | None = None

    def __post_init__(self) -> None:
        for name, allowed in (("verdict", get_args(VerdictKind)), ("choice", get_args(Choice))):
            if (given := getattr(self, name)) not in (None, *allowed):
                raise UserError(f"The {name} must be one of {', '.join(allowed)}, not {given!r}.")

    def apply(self, entries: Iterable[LibraryEntry]) -> list[LibraryEntry]:
        return list(filter(self._admits, entries))

    def _admits(self, entry: LibraryEntry) -> bool:
        labels, kind, day = entry.labels, verdict_kind(entry), entry.take.started.date() if entry.take else None
        return (
            (self.scene is None or labels.scene.casefold() == self.scene.casefold())
            and (self.tag is None or self.tag.casefold() in map(str.casefold, labels.tags))
            and (self.verdict in (None, kind) or (self.verdict, kind) == ("good", "warnings"))
            and self.choice in (None, labels.choice)
            and (self.since is None or (day is not None and day >= self.since))
            and (self.until is None or (day is not None and day <= self.until))
            and (not self.text or all(map(_searchable(entry).__contains__, self.text.casefold().split())))
        )


_ORDERS: dict[SortKey, Callable[[LibraryEntry], Any]] = {
    "name": lambda entry: entry.folder.name.casefold(),
    "date": lambda entry: entry.take.started.timestamp() if entry.take else 0,
    "scene": lambda entry: entry.labels.scene.casefold(),
    "tags": lambda entry: sorted(map(str.casefold, entry.labels.tags)),
    "length": lambda entry: entry.take.verdict.seconds if entry.take and entry.take.verdict else 0,
    "choice": lambda entry: get_args(Choice).index(entry.labels.choice),
    "verdict": lambda entry: get_args(VerdictKind).index(verdict_kind(entry)),
}


def sort_takes(entries: Iterable[LibraryEntry], key: SortKey = "date", descending: bool = False) -> list[LibraryEntry]:
    """Equals stay in the order in which they were shot."""
    if key not in _ORDERS:
        raise UserError(f"Takes can be sorted by {', '.join(_ORDERS)}, not by {key!r}.")
    return sorted(sorted(entries, key=_ORDERS["date"]), key=_ORDERS[key], reverse=descending)
