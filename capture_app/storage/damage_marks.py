"""Marks of damage in what is made from a recording. An export passes its marks on to what is made from it."""

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from capture_app.schema.damage import END_OF_TIME_US, Damage, DamagedSpan, summary
from capture_app.storage.take_problems import take_problems
from drivers.limits import MAX_STORED_BYTES, check_size

SEQUENCE_FACTS = "sequence.json"


def merge_spans(spans: Iterable[tuple[int, int, Damage]]) -> list[DamagedSpan]:
    """Joins those that overlap."""
    groups: list[tuple[int, int, list[Damage]]] = []
    for start_us, end_us, damage in sorted(spans, key=lambda span: span[0]):
        if groups and start_us < groups[-1][1]:
            groups[-1][2].append(damage)
            groups[-1] = (groups[-1][0], max(groups[-1][1], end_us), groups[-1][2])
        else:
            groups.append((start_us, end_us, [damage]))
    return [DamagedSpan(start_us=start, end_us=end, reason=summary(damage)) for start, end, damage in groups]


def source_faults(path: Path) -> list[str]:
    """They are passed on to others, so they name no folder."""
    return [str(one).replace(f"{path}{os.sep}", "") for one in take_problems(path)]


def exported_marks(path: Path) -> list[DamagedSpan]:
    """The bad cycles that an AMED sequence or an HQF file says it holds or lacks. Other programs' files say none."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        if path.is_dir():
            facts = json.loads(check_size(path / SEQUENCE_FACTS, MAX_STORED_BYTES).read_bytes())
            if damage := [Damage.model_validate(one) for one in facts["damage"]]:
                return [DamagedSpan(start_us=0, end_us=END_OF_TIME_US, reason=f"in the take, {summary(damage)}")]
        elif path.suffix.lower() == ".h5":
            import h5py  # It is slow to import.

            with h5py.File(path) as file:
                return [DamagedSpan.model_validate_json(text) for text in file["damaged_spans"]]
    return []
