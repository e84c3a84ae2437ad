"""The hidden file that says which files the app wrote, and from what."""

from pathlib import Path, PureWindowsPath
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, JsonValue

from capture_app.common.hashing import file_sha256
from capture_app.schema.json_file import VersionedJson
from capture_app.schema.provenance import Provenance

FileState = Literal["unchanged", "changed", "missing"]

_ENDING = ".ae2vid.json"
RECORDS = f".*{_ENDING}"


def _inside(name: str) -> str:
    """A record can arrive with someone else's data, and must not reach out of its folder."""
    path = PureWindowsPath(name)  # It splits at both kinds of slash.
    if path.root or ".." in path.parts or not path.parts or Path(name).anchor:
        raise ValueError("it must be a path inside the folder")
    return name


RelativePath = Annotated[str, AfterValidator(_inside)]


def record_name(name: str) -> str:
    return f".{name}{_ENDING}"


def file_state(path: Path, *digests: str | None) -> FileState:
    """The app writes no links, so one is the user's doing."""
    if path.is_symlink():
        return "changed"
    if not path.exists():
        return "missing"
    return "unchanged" if path.is_file() and file_sha256(path) in digests else "changed"


class Exchange(VersionedJson):
    """What an update of a folder has decided. Each output is given by its path and its kind."""

    arriving: list[tuple[str, RelativePath, str | None]]  # With its take's name first.
    leaving: list[tuple[RelativePath, str | None]]
    listing: tuple[Literal[""] | RelativePath, str | None]
    index: RelativePath


class OutputRecord(VersionedJson):
    provenance: Provenance
    files: dict[RelativePath, str]  # The SHA-256 of each, by its path from the record's folder.
    details: dict[str, JsonValue] = Field(default_factory=dict)  # What the writer wants to know again.
    # While files are being swapped, the earlier ones are the app's too. It is None once the output is whole.
    replacing: dict[RelativePath, str] | None = None

    def states(self, folder: Path) -> dict[str, FileState]:
        earlier = self.replacing or {}
        return {
            name: file_state(folder / name, self.files.get(name), earlier.get(name)) for name in earlier | self.files
        }
