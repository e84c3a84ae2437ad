"""What a job made, and what was wrong with its source."""

from pydantic import BaseModel

from capture_app.schema.damage import CycleVerdict, Damage, DamagedSpan


class Outcome(BaseModel):
    summary: str = ""  # Such as "2 cycles".
    frames: int = 0
    left_out: list[CycleVerdict] = []
    damaged: list[DamagedSpan] = []  # What was written from damaged data.
    faults: list[str] = []  # Of the source's files, or of how its recording ended.
    marks: list[Damage] = []  # All that a file of events passes on to what is made from it, with the labels' cuts.
    notes: list[str] = []  # On how the source was read.

    @property
    def omissions(self) -> list[str]:
        return [f"Left out: {cycle}" for cycle in self.left_out]

    @property
    def damage_warnings(self) -> list[str]:
        return [*(f"In its source: {fault}" for fault in self.faults), *(f"Damaged from {one}" for one in self.damaged)]

    @property
    def warnings(self) -> list[str]:
        return self.omissions + self.damage_warnings
