"""What a batch stores in its folder."""

from typing import Any, Literal

from pydantic import Field

from capture_app.schema.json_file import VersionedJson, only_additions
from capture_app.schema.labels import Labels
from capture_app.schema.outcome import Outcome
from capture_app.schema.output_record import RelativePath
from capture_app.schema.take import Take

MANIFEST, PLAN = "manifest.json", ".batch.json"


class TakeResult(Outcome):
    name: str
    status: Literal["done", "rejected", "failed"]
    error: str = ""
    result: str = ""  # Its file or folder. It is named after the take, unless another take's result has that name.
    take: Take | None = None
    labels: Labels | None = None
    events_sha256: str = ""
    sha256: dict[RelativePath, str] = Field(default_factory=dict)  # By path, from the manifest's folder.


class BatchPlan(VersionedJson):
    """It is in the manifest's record. Up to release 0.2.0 it had a file of its own."""

    MIGRATIONS = (only_additions,)

    source: str
    job: dict[str, Any]
    # Each take and product that may have a result here. Format 1 kept no record of its files, and has None.
    results: list[tuple[RelativePath, str]] | None = None


class BatchManifest(VersionedJson):
    MIGRATIONS = (only_additions, only_additions)  # Format 3 added each take's result and faults.

    app_version: str
    job: dict[str, Any]
    takes: list[TakeResult]
    # Earlier results that are no part of this batch, each with why it stays.
    leftovers: dict[str, str] = Field(default_factory=dict)

    @property
    def warnings(self) -> list[str]:
        found = [f"{result.name}: {warning}" for result in self.takes for warning in result.warnings]
        return found + [f"{name} is from an earlier run: {reason}." for name, reason in self.leftovers.items()]
