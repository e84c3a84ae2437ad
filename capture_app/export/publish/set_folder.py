"""A published set's folder: whether a run may use it, the files at its top, and which parts must go."""

import json
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path

from capture_app.common.hashing import file_sha256
from capture_app.common.image_file import write_picture
from capture_app.export.publish.card import card, card_pictures
from capture_app.export.publish.checksums import write_checksums
from capture_app.export.publish.croissant import croissant
from capture_app.export.publish.index_table import index_rows, write_index
from capture_app.export.publish.take_parts import part_output
from capture_app.schema.dataset import (
    CARD,
    CHECKSUMS,
    CONTACT_SHEET,
    CROISSANT,
    DATASET,
    INDEX,
    LOADER,
    PART_FOLDERS,
    PublishedSet,
)
from capture_app.storage.owned_output import OwnedOutput, holds_something, name_some
from capture_app.storage.staging import clear_abandoned
from drivers.errors import UserError


def read_published(out: Path) -> PublishedSet | None:
    return PublishedSet.load(out / DATASET) if (out / DATASET).is_file() else None


class SetFolder:
    def __init__(self, out: Path) -> None:
        self._out = out
        names = CARD, CHECKSUMS, CONTACT_SHEET, CROISSANT, DATASET, INDEX, LOADER
        self.listing = OwnedOutput.folder(out, "dataset", names)

    def check(self, overwrite: bool) -> None:
        """A first run that was cut off leaves only the parts' folders."""
        out = self._out
        self.listing.check(replace=True)
        resumed = out.is_dir() and all(entry.name in PART_FOLDERS for entry in out.glob("[!.]*"))
        if holds_something(out) and not (overwrite or resumed or self.listing.record()):
            raise UserError(f"{out} already exists and is not empty. Choose another --out, or add --overwrite.")
        if self.listing.record() and not (out / DATASET).exists() and not overwrite:
            raise UserError(
                f"{out / DATASET} is missing, and with it the set's names, splits and card. "
                "Restore it, or add --overwrite to start afresh."
            )

    def is_whole(self, part: str) -> bool:
        record = (output := part_output(self._out, part)).record()
        return bool(record and output.current(record.provenance))

    def prune(self, dataset: PublishedSet) -> Iterator[str]:
        """Removes the parts that it does not list. Yields a warning for each that stays."""
        listed = {part for take in dataset.takes for part in take.parts}
        for folder in PART_FOLDERS:
            clear_abandoned(self._out / folder)
            for path in sorted((self._out / folder).glob("[!.]*")):
                if (part := f"{folder}/{path.name}") not in listed:
                    changed = part_output(self._out, part).remove() if path.is_dir() else []
                    if path.exists():
                        yield f"{name_some(changed or [path])} is no part of the set, and is not the app's to remove."

    def write_listing(self, dataset: PublishedSet, draft: Path) -> None:
        dataset.save(draft / DATASET)
        write_index(draft / INDEX, rows := index_rows(dataset))
        metadata = croissant(dataset, rows, file_sha256(draft / INDEX))
        (draft / CROISSANT).write_bytes(json.dumps(metadata, indent=2).encode() + b"\n")
        (draft / CARD).write_bytes(card(dataset).encode())
        write_picture(draft / CONTACT_SHEET, card_pictures(dataset, self._out))
        (draft / LOADER).write_bytes(files("models").joinpath(LOADER).read_bytes())
        digests = {path.name: file_sha256(path) for path in draft.iterdir()}
        for part in (part for take in dataset.takes for part in take.parts):
            record = part_output(self._out, part).record()
            assert record is not None
            digests |= {f"{part}/{name}": digest for name, digest in record.files.items()}
        write_checksums(draft / CHECKSUMS, digests)
