"""A folder of takes."""

from dataclasses import dataclass
from pathlib import Path

from capture_app.takes.labels import Labels
from capture_app.takes.take import EVENTS, METADATA, THUMBNAILS, Take
from drivers.errors import UserError, explain


@dataclass(frozen=True)
class Shelved:
    """A take that cannot be read is listed too, with its `problem`."""

    folder: Path
    take: Take | None
    labels: Labels
    size_bytes: int = 0
    thumbnails: tuple[Path, ...] = ()
    problem: str = ""

    @property
    def usable(self) -> bool:
        """The operator's choice outranks the verdict."""
        good = bool(self.take and self.take.verdict and self.take.verdict.good)
        return self.labels.choice == "keep" or (good and self.labels.choice != "reject")


def is_take(folder: Path) -> bool:
    return (folder / EVENTS).is_file() or (folder / METADATA).is_file()


def take_folders(parent: Path) -> list[Path]:
    return sorted(folder for folder in parent.glob("[!.]*") if is_take(folder))


def shelve(folder: Path) -> Shelved:
    try:
        thumbnails = tuple(sorted((folder / THUMBNAILS).glob("*.jpg")))
        take, size = Take.of(folder), (folder / EVENTS).stat().st_size
        return Shelved(folder, take, Labels.of(folder), size, thumbnails)
    except (OSError, UserError) as error:
        return Shelved(folder, None, Labels(), problem=explain(error))
