"""The takes' names in a published set. Once given, a name stays with its take."""

import hashlib
import re
import unicodedata
from collections.abc import Mapping, Sequence
from itertools import count
from pathlib import Path

from capture_app.schema.dataset import PublishedTake

_MAX_NAME = 60


def portable_name(name: str) -> str:
    """One that every file system and archive keeps, that no spreadsheet converts, and that is still its own."""
    name = unicodedata.normalize("NFKD", name)
    plain = re.sub(r"[^A-Za-z0-9_-]+", "_", name.encode("ascii", "ignore").decode()).strip("_-")[:_MAX_NAME]
    plain = plain if plain[:1].isalpha() else f"take_{plain}".rstrip("_")
    return plain if plain == name else f"{plain}-{hashlib.sha256(name.encode(errors='replace')).hexdigest()[:6]}"


def match_takes(identities: Mapping[Path, str | None], earlier: Sequence[PublishedTake]) -> dict[Path, PublishedTake]:
    """Finds each folder's take among those already published. A folder that cannot be read has no identity."""
    matched, unmatched = dict[Path, PublishedTake](), {take.name: take for take in earlier}
    by_name = {portable_name(folder.name): folder for folder in identities}
    for take in earlier:
        folder = by_name.get(take.folder_name)
        if folder and folder not in matched and identities[folder] in (None, take.identity):
            matched[folder] = unmatched.pop(take.name)
    renamed = {take.identity: take for take in unmatched.values()}
    for folder, identity in identities.items():
        if folder not in matched and identity in renamed:
            matched[folder] = renamed.pop(identity)
    return matched


def new_name(folder: Path, taken: set[str]) -> str:
    """Adds it to `taken`, which is in lower case: the set will be unpacked on file systems that ignore case."""
    stem = portable_name(folder.name)
    name = next(name for n in count(1) if (name := stem + f"-{n}" * (n > 1)).lower() not in taken)
    taken.add(name.lower())
    return name
