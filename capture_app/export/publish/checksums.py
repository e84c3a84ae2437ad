"""`SHA256SUMS`. It is all that a check needs, since a download may lack the app's hidden records."""

import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from capture_app.common.wording import name_some
from capture_app.schema.dataset import CHECKSUMS, DATASET, OPENINGS, PART_FOLDERS, SEQUENCES, PublishedSet
from capture_app.schema.output_record import RelativePath, record_name
from drivers.errors import FormatError, UserError, reporting
from drivers.limits import MAX_STORED_BYTES, check_size

_PATHS = TypeAdapter(dict[RelativePath, str])


def is_published_set(folder: Path) -> bool:
    """Damage may have taken any one of the three, and a first run that was cut off leaves only parts."""
    signs = sum((folder / name).exists() for name in (CHECKSUMS, DATASET, OPENINGS))
    return signs >= 2 or any((folder / SEQUENCES).glob(f"*/{record_name('part-folder')}"))


def write_checksums(path: Path, digests: Mapping[str, str]) -> None:
    path.write_bytes("".join(f"{digests[name]}  {name}\n" for name in sorted(digests)).encode())


def _read_checksums(path: Path) -> dict[str, str]:
    lines = check_size(path, MAX_STORED_BYTES).read_text("utf-8", errors="replace").splitlines()
    found = [re.fullmatch(r"([0-9a-f]{64}) [ *]([^\0]+)", line) for line in lines]
    if None in found or not found:
        raise FormatError(f"{path} is damaged at line {[*found, None].index(None) + 1}.")
    try:
        return _PATHS.validate_python({match[2]: match[1] for match in found if match})
    except ValidationError:
        raise FormatError(f"{path} names a file outside its folder.") from None


def read_set(folder: Path, problems: list[str]) -> dict[Path, str]:
    """Returns each file's SHA-256. Adds the `problems` that the checksums themselves would not show."""
    if not (folder / CHECKSUMS).exists():
        raise UserError(f"{folder / CHECKSUMS} is missing. If publishing was cut off, run it again.")
    digests = _read_checksums(folder / CHECKSUMS)
    present = (path.relative_to(folder) for name in PART_FOLDERS for path in folder.glob(f"{name}/**/[!.]*.*"))
    visible = (path for path in present if not any(part.startswith(".") for part in path.parts))
    if strays := [path for path in visible if path.as_posix() not in digests and (folder / path).is_file()]:
        problems.append(
            f"{name_some(folder / path for path in strays)}: no part of the set. Publish again, or move it away."
        )
    with reporting(problems.append):
        listed = {"/".join(name.split("/")[:2]) for name in digests}
        dataset = PublishedSet.load(folder / DATASET)
        parts = (part for take in dataset.takes for part in take.parts)
        if unlisted := [part for part in (DATASET, *parts) if part not in listed]:
            problems.append(f"{folder / CHECKSUMS} lacks {name_some(unlisted)}.")
        tables = Counter(name.partition("/events/")[0] for name in digests if "/events/" in name)
        if miscounted := [one.path for _, one in dataset.sequences if tables[one.path] != one.files]:
            problems.append(f"{DATASET} gives another number of files for {name_some(miscounted)}. Publish again.")
        problems += (f"{take.name}: In its source: {fault}" for take in dataset.takes for fault in take.faults)
    return {folder / name: digest for name, digest in digests.items()}
