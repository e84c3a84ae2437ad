"""Changes to takes' labels, each of which can be undone."""

from collections.abc import Callable, Sequence
from pathlib import Path

from pydantic import ValidationError

from capture_app.core.take_library import TakeLibrary
from capture_app.core.undo import UndoHistory
from capture_app.schema.damage import CycleVerdict
from capture_app.schema.labels import Choice, Labels, Marker
from drivers.errors import UserError, explain

_CHOOSING: dict[Choice, str] = {"keep": "keeping", "reject": "rejecting", "undecided": "clearing the choice of"}


def _named(takes: Sequence[Path]) -> str:
    return takes[0].name if len(takes) == 1 else f"{len(takes):,} takes"


class LabelEditor:
    """What goes wrong is told in the library's `problem`."""

    def __init__(self, library: TakeLibrary, history: UndoHistory) -> None:
        self._library, self._history = library, history

    def choose(self, takes: Sequence[Path], choice: Choice) -> None:
        """Choosing the same again takes it back."""
        same = all(labels.choice == choice for labels in self._read(takes).values())
        choice = "undecided" if same else choice
        self._edit(f"{_CHOOSING[choice]} {_named(takes)}", takes, lambda _: {"choice": choice})

    def set_field(self, takes: Sequence[Path], field: str, value: object) -> None:
        self._edit(f"changing the {field} of {_named(takes)}", takes, lambda _: {field: value})

    def retag(self, takes: Sequence[Path], add: Sequence[str] = (), remove: Sequence[str] = ()) -> None:
        def change(labels: Labels) -> dict[str, object]:
            tags = {tag.casefold(): tag for tag in labels.tags if tag not in remove}
            for tag in add:
                tags.setdefault(tag.casefold(), tag)
            return {"tags": tuple(tags.values())}

        self._edit(f"changing the tags of {_named(takes)}", takes, change)

    def choose_cycle(self, take: Path, cycle: CycleVerdict, choice: Choice) -> None:
        """Choosing the same again takes it back."""
        before = self._read([take])
        choice = "undecided" if before and before[take].cycle(cycle).choice == choice else choice
        self._edit_cycle(_CHOOSING[choice], take, cycle, choice=choice)

    def trim(self, take: Path, cycle: CycleVerdict, **ends: int | None) -> None:
        """Sets `start_us`, `end_us` or both."""
        self._edit_cycle("trimming" if any(ends.values()) else "clearing the trim of", take, cycle, **ends)

    def add_marker(self, take: Path, t_us: int) -> None:
        self._edit(f"a marker in {take.name}", [take], lambda labels: {"markers": labels.with_marker(t_us).markers})

    def replace_marker(self, take: Path, marker: Marker, new: Marker | None) -> None:
        def change(labels: Labels) -> dict[str, object]:
            return {"markers": tuple(filter(None, (new if one == marker else one for one in labels.markers)))}

        self._edit(f"{'naming' if new else 'removing'} a marker in {take.name}", [take], change)

    def trash(self, takes: Sequence[Path]) -> None:
        """Nothing before it can be undone any more: a new take may be given the name that has become free."""
        self._library.trash(takes)
        self._history.clear()

    def _edit_cycle(self, doing: str, take: Path, cycle: CycleVerdict, **changes: object) -> None:
        name = f"{doing} cycle {cycle.index} of {take.name}"
        self._edit(name, [take], lambda labels: {"cycles": labels.with_cycle(cycle, **changes).cycles})

    def _read(self, takes: Sequence[Path]) -> dict[Path, Labels]:
        self._library.problem, found = "", {}
        for take in takes:
            try:
                found[take] = self._library.labels(take)
            except (OSError, UserError) as error:
                self._library.problem = explain(error)
        return found

    def _edit(self, name: str, takes: Sequence[Path], change: Callable[[Labels], dict[str, object]]) -> None:
        before = self._read(takes)
        try:
            new = {take: change(labels) for take, labels in before.items()}
        except ValidationError as error:
            self._library.problem = f"Refused: {error.errors()[0]['msg'].removeprefix('Value error, ')}."
            return
        old = {take: {field: getattr(before[take], field) for field in fields} for take, fields in new.items()}
        if changed := [take for take in new if new[take] != old[take]]:
            old, new = ({take: fields[take] for take in changed} for fields in (old, new))
            self._library.relabel(old, new)
            self._history.add(name, lambda: self._library.relabel(new, old), lambda: self._library.relabel(old, new))
