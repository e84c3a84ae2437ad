"""Counts and lists, as messages give them."""

from collections.abc import Iterable, Sequence


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def first_few(items: Sequence[object], limit: int = 3, separator: str = ", ", before_rest: str = " ") -> str:
    rest = f"{before_rest}and {len(items) - limit:,} more" if len(items) > limit else ""
    return separator.join(map(str, items[:limit])) + rest


def name_some(names: Iterable[object]) -> str:
    return first_few(sorted(map(str, names)))
