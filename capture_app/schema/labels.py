"""What the operator says of a take. It has a file of its own, which can change while the recorder writes the others."""

from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, model_validator

from capture_app.schema.damage import CycleVerdict
from capture_app.schema.json_file import VersionedJson, only_additions

LABELS = "labels.json"

Choice = Literal["undecided", "keep", "reject"]


class CycleLabel(BaseModel, frozen=True, extra="forbid"):
    """A time names the cycle, since another release may count the openings differently. Times are the take's."""

    t_us: int  # The cycle's middle.
    choice: Choice = "undecided"
    start_us: int | None = None  # A trim: the part of the motion window that stays.
    end_us: int | None = None

    @model_validator(mode="after")
    def _check_trim(self) -> Self:
        if self.start_us is not None and self.end_us is not None and self.start_us >= self.end_us:
            raise ValueError("a trim must end after it starts")
        return self

    @property
    def trimmed(self) -> bool:
        return (self.start_us, self.end_us) != (None, None)

    def is_in(self, cycle: CycleVerdict) -> bool:
        return cycle.start_us <= self.t_us < cycle.end_us


class Marker(BaseModel, frozen=True, extra="forbid"):
    t_us: int  # On the take's clock.
    text: str = ""


class Labels(VersionedJson):
    MIGRATIONS = (only_additions,)

    scene: str = ""
    tags: tuple[str, ...] = ()
    notes: str = ""
    shot: str = ""  # Its row in a shot list.
    choice: Choice = "undecided"
    cycles: tuple[CycleLabel, ...] = ()
    markers: tuple[Marker, ...] = ()

    @classmethod
    def of(cls, take: Path) -> Self:
        return cls.load(take / LABELS) if (take / LABELS).exists() else cls()

    def cycle(self, cycle: CycleVerdict) -> CycleLabel:
        """If several labels fall in it, a rejection prevails."""
        found = sorted((one for one in self.cycles if one.is_in(cycle)), key=lambda one: one.choice != "reject")
        return found[0] if found else CycleLabel(t_us=(cycle.start_us + cycle.end_us) // 2)

    def with_cycle(self, cycle: CycleVerdict, **changes: object) -> Self:
        label = CycleLabel.model_validate(self.cycle(cycle).model_dump() | changes)
        labels = [one for one in self.cycles if not one.is_in(cycle)] + [label] * (label != CycleLabel(t_us=label.t_us))
        return self.model_copy(update={"cycles": tuple(sorted(labels, key=lambda one: one.t_us))})

    def with_marker(self, t_us: int, text: str = "") -> Self:
        markers = sorted([*self.markers, Marker(t_us=t_us, text=text)], key=lambda marker: marker.t_us)
        return self.model_copy(update={"markers": tuple(markers)})

    def keeps_any(self, undecided: bool = False) -> bool:
        """Whether the take, or a cycle of it, is for publication."""
        choices = self.choice, *(cycle.choice for cycle in self.cycles)
        return self.choice != "reject" and (undecided or "keep" in choices)

    def keeps(self, cycle: CycleVerdict, undecided: bool = False) -> bool:
        """Whether it is for publication: good, kept by itself or with its take, and rejected with neither."""
        choices = self.choice, self.cycle(cycle).choice
        return cycle.good and "reject" not in choices and (undecided or "keep" in choices)


def split_tags(text: str) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, text.replace(";", ",").split(","))))
