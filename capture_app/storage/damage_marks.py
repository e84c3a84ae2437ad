"""Marks of damage in what is made from a recording. An export passes its marks on to what is made from it."""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from capture_app.schema.damage import Damage, DamagedSpan, summary
from capture_app.schema.outcome import Outcome
from capture_app.schema.output_record import OutputRecord, file_state, record_name
from drivers.errors import UserError
from drivers.limits import MAX_STORED_BYTES, check_size

SEQUENCE_FACTS = "sequence.json"
CUT_OUT = "the take's labels cut events out"


class Marks(NamedTuple):
    damage: list[Damage]
    faults: list[str]  # Of the take's files, or of how its recording ended.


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


def exported_marks(path: Path, header: Mapping[str, str]) -> Marks:
    """What an export says of the take that it came from. A RAW file's damage is among its losses."""
    with suppress(OSError, ValueError, LookupError, TypeError, UserError):  # Other programs' files say nothing.
        if path.is_dir():
            return _of_sequence(path)
        if path.suffix.lower() == ".h5":
            return _of_h5(path)
        return Marks([], list(json.loads(header["faults"]))) if header else _of_text(path)
    return Marks([], [])


def _in_the_take(start_us: int, end_us: int, reason: str) -> Damage:
    return Damage(kind="lost_data", start_us=start_us, end_us=end_us, reason=f"the take had damage ({reason})")


def _of_sequence(folder: Path) -> Marks:
    facts = json.loads(check_size(folder / SEQUENCE_FACTS, MAX_STORED_BYTES).read_bytes())
    damage = [Damage.model_validate(one) for one in facts["damage"]]
    end_us = max(facts["file_ends_us"] + facts["keyframes_us"]) + 1
    return Marks([_in_the_take(0, end_us, summary(damage))] * bool(damage), facts.get("faults", []))


def _of_h5(path: Path) -> Marks:
    import h5py  # It is slow to import.

    with h5py.File(path) as file:
        bad = (DamagedSpan.model_validate_json(text) for text in file["damaged_spans"])
        damage = [_in_the_take(one.start_us, one.end_us, one.reason) for one in bad]
        images = sorted(round(image.attrs["timestamp"] * 1e6) for image in file["images"].values())
        for (_, end_us), (start_us, _) in pairwise(file["motion_spans_us"][:].tolist()):
            # Successive whole cycles share a picture. Otherwise there are two, with no events between them.
            gap_us = min((t_us for t_us in images if t_us >= end_us), default=start_us)
            if gap_us < start_us and not any(one.start_us <= gap_us and start_us <= one.end_us for one in damage):
                damage.append(Damage(kind="lost_data", start_us=gap_us, end_us=start_us, reason=CUT_OUT))
        return Marks(damage, [text.decode() for text in file.get("faults", ())])


def _of_text(path: Path) -> Marks:
    """E2VID's text has no room for them, so they are in its record."""
    record = OutputRecord.load(path.with_name(record_name(path.name)))
    outcome = Outcome.model_validate(record.details)
    holds = (outcome.marks or outcome.faults) and file_state(path, record.files[path.name]) == "unchanged"
    return Marks(outcome.marks, outcome.faults) if holds else Marks([], [])
