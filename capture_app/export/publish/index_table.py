"""`index.csv`: a row for each sequence."""

import csv
import re
from pathlib import Path

from capture_app.schema.dataset import PublishedSet

Cell = str | int | float | bool | None

# What a spreadsheet would run as a formula, or turn into a number, a date or a truth value.
_CONVERTED = re.compile(
    r"[\W\d]|(true|false)\s*$|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[\W_]*\d[\W\d]*$", re.IGNORECASE
)
_USERS_TEXT = "scene", "tags", "notes"


def as_text(text: str) -> str:
    return f"'{text}" if _CONVERTED.match(text) else text


def index_rows(dataset: PublishedSet) -> list[dict[str, Cell]]:
    """All have the same columns."""
    scores = dict.fromkeys(name for _, sequence in dataset.sequences for name in sequence.scores)
    return [
        {
            "path": sequence.path,
            "sequence": Path(sequence.path).name,
            "take": take.name,
            "cycle": sequence.verdict.index,
            "scene": take.scene,
            "split": dataset.splits[take.scene],
            "tags": ", ".join(take.tags),
            **({"notes": take.notes} if dataset.settings.include_notes else {}),
            "simulated": take.simulated,
            "recorded": take.recorded.isoformat(),
            "width": take.width,
            "height": take.height,
            **sequence.schedule,
            "duration_s": sequence.duration_s,
            "fps": take.fps,
            "files": sequence.files,
            "events": sequence.events,
            "trimmed_start": sequence.trimmed[0],
            "trimmed_end": sequence.trimmed[1],
            "markers": len(sequence.markers),
            "opening_0": sequence.openings[0] or "",
            "opening_1": sequence.openings[1] or "",
            "drift_calibrated": take.drift_calibrated,
            "take_faults": " ".join(take.faults),
            **scores,
            **sequence.scores,
        }
        for take, sequence in dataset.sequences
    ]


def write_index(path: Path, rows: list[dict[str, Cell]]) -> None:
    with path.open("w", encoding="utf-8-sig", newline="") as file:  # Without the mark, Excel garbles accents.
        table = csv.DictWriter(file, list(rows[0]) if rows else ["path", "sequence"])
        table.writeheader()
        table.writerows(row | {name: as_text(str(row[name])) for name in _USERS_TEXT if name in row} for row in rows)
