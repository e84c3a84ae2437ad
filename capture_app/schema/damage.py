"""Damage and cycles' verdicts, as takes and output store them."""

from collections.abc import Sequence
from statistics import median
from typing import Literal

from pydantic import BaseModel, computed_field

from capture_app.common.wording import first_few

END_OF_TIME_US = 1 << 62
DamageKind = Literal["checksum", "lost_data", "missed_opening", "failed_keyframe"]

_MAX_SCORES_LISTED = 5


class Damage(BaseModel, frozen=True):
    kind: DamageKind
    start_us: int
    end_us: int
    reason: str  # A phrase, in lower case.

    def __str__(self) -> str:
        times = dict.fromkeys(f"{t_us / 1e6:.3f}" for t_us in (self.start_us, self.end_us))
        return f"{self.reason} at {' to '.join(times)} s"


class CycleVerdict(BaseModel):
    """A whole cycle: from the start of opening `index`, counted from 0, to the end of the next."""

    index: int
    start_us: int
    end_us: int
    damage: list[Damage] = []
    closure_db: float | None = None  # How near `live` came to the next keyframe. It has no part in `good`.

    @computed_field  # type: ignore[prop-decorator]
    @property
    def good(self) -> bool:
        return not self.damage

    @property
    def reasons(self) -> str:
        return summary(self.damage)

    def __str__(self) -> str:
        when = f"{self.start_us / 1e6:.2f} to {self.end_us / 1e6:.2f} s"
        return f"Cycle {self.index} ({when}): {self.reasons or 'good'}."


def closure_summary(scores: Sequence[float | None], what: str = "cycle") -> str:
    """Takes a score for each cycle, or for each of `what`."""
    known = {index: db for index, db in enumerate(scores) if db is not None}
    if len(scores) <= _MAX_SCORES_LISTED or not known:
        return ", ".join("–" if db is None else f"{db:.1f}" for db in scores) + " dB" if known else ""
    worst = min(known, key=known.__getitem__)
    return f"median {median(known.values()):.1f} dB, lowest {known[worst]:.1f} dB in {what} {worst}"


def summary(damage: Sequence[Damage], limit: int = 3) -> str:
    return first_few(damage, limit, "; ", "; ")


class DamagedSpan(BaseModel):
    """Without its end."""

    start_us: int
    end_us: int
    reason: str

    def __str__(self) -> str:
        return f"{self.start_us / 1e6:.3f} to {self.end_us / 1e6:.3f} s: {self.reason}."
