"""What the operator had rejected of the takes that went to the trash. Results made from them still follow that."""

import filecmp
from contextlib import suppress
from pathlib import Path

from capture_app.common.hashing import file_sha256
from capture_app.schema.labels import Labels
from capture_app.schema.take import METADATA
from drivers.errors import UserError

_TRASHED = ".trashed"


def _note(library: Path, digest: str) -> Path:
    """`digest` is the SHA-256 of the take's take.json."""
    return library / _TRASHED / f"{digest}.json"


def rejections_of(take: Path) -> tuple[Path, Labels] | None:
    """Returns them with the place to save them. Those of a copy say nothing of the take that stays."""
    with suppress(OSError, UserError):
        labels, own = Labels.of(take), take / METADATA
        others = (path for path in take.parent.glob(f"[!.]*/{METADATA}") if path != own)
        if (labels.choice == "reject" or labels.cycles) and not any(filecmp.cmp(own, one, False) for one in others):
            return _note(take.parent, file_sha256(own)), Labels(choice=labels.choice, cycles=labels.cycles)
    return None


def trashed_labels(library: Path, digest: str | None) -> Labels | None:
    return Labels.load(path) if digest and (path := _note(library, digest)).is_file() else None


def forget_trashed(library: Path, digest: str | None) -> None:
    """For a take that is back."""
    if digest and digest.isalnum():
        with suppress(OSError):
            _note(library, digest).unlink()
