"""The takes' names in a published set. Once given, a name stays with its take."""

import hashlib
import re
import unicodedata

_MAX_NAME = 60


def portable_name(name: str) -> str:
    """One that every file system and archive keeps, that no spreadsheet converts, and that is still its own."""
    name = re.sub(r"(take_[0-9]{8})_[0-9]{6}(_[0-9]+)?", r"\1", name)  # An unnamed take's time of day is private.
    name = unicodedata.normalize("NFKD", name)
    plain = re.sub(r"[^A-Za-z0-9_-]+", "_", name.encode("ascii", "ignore").decode()).strip("_-")[:_MAX_NAME]
    plain = plain if plain[:1].isalpha() else f"take_{plain}".rstrip("_")
    return plain if plain == name else f"{plain}-{hashlib.sha256(name.encode(errors='replace')).hexdigest()[:6]}"
