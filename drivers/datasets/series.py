"""Numbered files in a folder."""

import re
from collections import Counter
from itertools import pairwise
from pathlib import Path

from drivers.errors import FormatError


def _pattern(path: Path) -> str:
    return re.sub(r"[0-9]+", "0", path.stem)


def list_series(folder: Path, *kinds: tuple[str, ...]) -> tuple[list[Path], list[Path]]:
    """Returns the files in order, with 2 before 10, and the strays, whose names are unlike the others'.

    Each of `kinds` is a set of suffixes, and the first that any file has is taken. A gap in the numbers is refused.
    """
    entries = sorted(folder.glob("[!.]*"), key=lambda path: re.sub(r"[0-9]+", lambda run: run[0].zfill(24), path.name))
    files = next(filter(None, ([path for path in entries if path.suffix.lower() in kind] for kind in kinds)), [])
    patterns = Counter(pattern for pattern in map(_pattern, files) if "0" in pattern)
    if not patterns:
        return files, []
    usual = max(patterns, key=lambda pattern: (patterns[pattern], -len(pattern)))
    series = [path for path in files if _pattern(path) == usual]
    _check_numbers(series)
    return series, [path for path in files if _pattern(path) != usual]


def _check_numbers(series: list[Path]) -> None:
    places = zip(*([int(run) for run in re.findall(r"[0-9]+", path.stem)] for path in series), strict=True)
    numbers = next((place for place in places if len(set(place)) > 1), ())
    steps = [after - before for before, after in pairwise(numbers)]
    step = min(filter(None, steps), default=0)
    if step != 1 and (not step or any(other % step for other in steps) or 2 * steps.count(step) <= len(steps)):
        return  # They are times, not counts.
    for (before, after), found in zip(pairwise(series), steps, strict=True):
        if not found:
            raise FormatError(f"{before} and {after.name} have the same number. Move one away.")
        if found != step:
            raise FormatError(f"A file is missing between {before} and {after.name}. Restore it from a copy.")
