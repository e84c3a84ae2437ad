"""A published set's folder: whether a run may use it, what it holds, and the files at its top."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from importlib.resources import files
from pathlib import Path

from capture_app.common.hashing import file_sha256
from capture_app.common.image_file import write_picture
from capture_app.export.earlier_results import Part, Result
from capture_app.export.publish.card import card, card_pictures
from capture_app.export.publish.checksums import write_checksums
from capture_app.export.publish.croissant import croissant
from capture_app.export.publish.index_table import index_rows, write_index
from capture_app.export.publish.take_parts import part_at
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
    PublishedTake,
)
from capture_app.storage.library import take_folders
from capture_app.storage.owned_output import OwnedOutput, holds_something
from drivers.errors import UserError

LISTING = Part("", "dataset", (CARD, CHECKSUMS, CONTACT_SHEET, CROISSANT, DATASET, INDEX, LOADER))


def read_published(out: Path) -> PublishedSet | None:
    return PublishedSet.load(out / DATASET) if (out / DATASET).is_file() else None


def check_folder(out: Path, overwrite: bool) -> None:
    listing = OwnedOutput(out, *LISTING[1:])
    listing.check(replace=True)
    if any(take_folders(out / name) for name in PART_FOLDERS):
        raise UserError(f"{out} holds takes where the set would be written. Choose another --out.")
    if holds_something(out) and not (overwrite or listing.record()):
        raise UserError(f"{out} already exists and is not empty. Choose another --out, or add --overwrite.")
    if listing.record() and not (out / DATASET).exists() and not overwrite:
        raise UserError(
            f"{out / DATASET} is missing, and with it the set's names, splits and card. "
            "Restore it, or add --overwrite to start afresh."
        )


def result_of(out: Path, take: PublishedTake) -> Result:
    inputs = {"events": take.events_sha256}
    for part in take.parts:
        with suppress(OSError, UserError):
            if record := OwnedOutput(out / part, "part").record():
                inputs = record.provenance.inputs
                break
    return Result(take.name, list(map(part_at, take.parts)), inputs)


def strays(out: Path, dataset: PublishedSet) -> Iterator[str]:
    listed = {part for take in dataset.takes for part in take.parts}
    for folder in PART_FOLDERS:
        for path in sorted((out / folder).glob("[!.]*")):
            if f"{folder}/{path.name}" not in listed:
                yield f"{path} is no part of the set, and is not the app's to remove."


def write_listing(dataset: PublishedSet, parts: Mapping[str, OwnedOutput], draft: Path) -> None:
    dataset.save(draft / DATASET)
    write_index(draft / INDEX, rows := index_rows(dataset))
    metadata = croissant(dataset, rows, file_sha256(draft / INDEX))
    (draft / CROISSANT).write_bytes(json.dumps(metadata, indent=2).encode() + b"\n")
    (draft / CARD).write_bytes(card(dataset).encode())
    write_picture(draft / CONTACT_SHEET, card_pictures(dataset, {path: one.newest_root for path, one in parts.items()}))
    (draft / LOADER).write_bytes(files("models").joinpath(LOADER).read_bytes())
    digests = {path.name: file_sha256(path) for path in draft.iterdir()}
    digests |= {f"{path}/{name}": digest for path, one in parts.items() for name, digest in one.newest_files().items()}
    write_checksums(draft / CHECKSUMS, digests)
