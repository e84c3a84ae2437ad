"""Which take an earlier result was made from, and whether that take may replace it.

A take is known by its files' content: its name may have changed, or gone to another take.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

from capture_app.common.hashing import file_sha256
from capture_app.quality.integrity import check_take
from capture_app.schema.provenance import IDENTIFYING
from capture_app.schema.take import CALIBRATION, EVENTS, JOURNAL, METADATA
from capture_app.storage.library import is_take
from capture_app.storage.source_files import source_files
from drivers.errors import UserError

_FILES = {"take": METADATA, "checksums": "events.crc32", "events": EVENTS, "journal": JOURNAL}
_FILES |= {"calibration": CALIBRATION}


class Part(NamedTuple):
    """One output in a folder of results."""

    path: str
    kind: str | None  # None for a file.
    patterns: Sequence[str] = ()


@dataclass(frozen=True)
class Result:
    """What a folder holds of one take."""

    name: str
    parts: Sequence[Part]
    inputs: Mapping[str, str]  # Of its provenance.


def is_named_after(name: str, stem: str) -> bool:
    return bool(re.fullmatch(rf"{re.escape(stem)}(-[0-9]+)?", name))


def match_results(stems: Mapping[Path, str], results: Sequence[Result]) -> dict[Path, Result]:
    """Each goes to one take at most. Only between copies of a take does the name decide: `stems` has each take's."""

    @cache
    def digest(folder: Path, role: str) -> str | None:
        with suppress(OSError):
            return file_sha256(folder / _FILES[role])
        return None

    def same(folder: Path, result: Result, role: str) -> bool:
        if role == "events" and "checksums" in result.inputs and digest(folder, "checksums"):
            return False  # Those have told them apart, and events are slow to hash.
        return role in result.inputs and digest(folder, role) == result.inputs[role]

    matched, left = dict[Path, Result](), list(results)
    name_tests: tuple[Callable[[str, str], bool], ...] = str.__eq__, is_named_after, lambda *_: True
    for role in IDENTIFYING:
        for fits in name_tests:
            for folder in (folder for folder in stems if folder not in matched):
                own = (one for one in left if same(folder, one, role) and fits(one.name, stems[folder]))
                if result := next(own, None):
                    matched[folder] = result
                    left.remove(result)
    return matched


def check_no_worse(folder: Path, earlier: Mapping[str, str], inputs: Mapping[str, str], remedy: str) -> None:
    """Raises if the take has lost something since the earlier result was made, so that only the result still has it."""
    own = {*_FILES, *source_files(folder), *(role for role in earlier if role.startswith("drift-"))}
    changed = [role for role, digest in earlier.items() if role in own and digest not in inputs.values()]
    if not (changed and is_take(folder)):
        return
    report = check_take(folder, lambda _: None)
    if missing := [role for role in changed if role not in inputs]:
        cause = f"Its {_FILES.get(missing[0], missing[0])} has gone"
    elif "events" in changed and (report.problems or report.unchecked_bytes):
        cause = "Its events have changed"
    elif report.problems:
        cause = f"Its {_FILES.get(changed[0], changed[0])} has changed"
    else:
        return
    raise UserError(f"{cause} since the earlier result was made, which stays. Restore the take, or {remedy}.")
