"""`dataset.json`: what a published data set holds. It is published too, so nothing private belongs in it."""

import re
from datetime import date
from typing import Literal, get_args

from pydantic import BaseModel, ConfigDict, Field, JsonValue, field_validator

from capture_app.schema.damage import CycleVerdict
from capture_app.schema.json_file import VersionedJson, only_additions
from capture_app.schema.labels import Marker
from capture_app.schema.output_record import RelativePath

DATASET, INDEX, CARD, CHECKSUMS = "dataset.json", "index.csv", "README.md", "SHA256SUMS"
CROISSANT, CONTACT_SHEET, LOADER = "croissant.json", "contact_sheet.jpg", "aperture_dataset.py"
SEQUENCES, OPENINGS, TAKES = PART_FOLDERS = "sequences", "openings", "takes"

Split = Literal["train", "validation", "test"]
SPLITS: tuple[Split, ...] = get_args(Split)


def _printable(text: str) -> str:
    """YAML refuses the other characters."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]", " ", text)


class PublishSettings(BaseModel):
    """What the operator chose. A later run starts from these."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    title: str = ""
    authors: tuple[str, ...] = ()
    licence: str = ""
    citation: str = ""
    description: str = ""
    fps: float = 30
    seed: int = 0
    shares: tuple[float, float, float] = (80, 10, 10)  # Of the scenes, in the order of SPLITS.
    splits: dict[str, Split] = Field(default_factory=dict)  # The scenes that the operator placed.
    include_undecided: bool = False
    include_notes: bool = False

    @field_validator("title", "licence")
    @classmethod
    def _one_line(cls, text: str) -> str:
        return " ".join(_printable(text).split())

    @field_validator("citation", "description")
    @classmethod
    def _stripped(cls, text: str) -> str:
        return _printable("\n".join(text.splitlines())).strip()

    @field_validator("authors", mode="before")
    @classmethod
    def _names(cls, names: object) -> object:
        if not isinstance(names, str | list | tuple):
            return names
        return [name for one in ([names] if isinstance(names, str) else names) if (name := cls._one_line(str(one)))]

    @field_validator("shares")
    @classmethod
    def _some_share(cls, shares: tuple[float, float, float]) -> tuple[float, float, float]:
        if min(shares) < 0 or not sum(shares):
            raise ValueError("none may be negative, and one must be above 0")
        return shares

    @property
    def lacking(self) -> list[str]:
        return [name for name in ("title", "authors", "licence", "citation") if not getattr(self, name)]


class SequenceFacts(BaseModel):
    """Those that take a reading of the events to find."""

    verdict: CycleVerdict
    origin_t_us: int
    duration_s: float
    files: int
    events: int
    trimmed: tuple[bool, bool]
    schedule: dict[str, float]  # At its first opening.
    scores: dict[str, float | bool | None]


class PublishedSequence(SequenceFacts):
    path: RelativePath
    openings: tuple[RelativePath | None, RelativePath | None]  # A trimmed end has none.
    markers: list[Marker] = []  # From the sequence's origin.


class PublishedTake(BaseModel):
    name: str  # It never changes.
    events_sha256: str
    scene: str
    tags: tuple[str, ...]
    notes: str = ""
    recorded: date
    simulated: bool
    width: int  # Of the sequences.
    height: int
    fps: float
    rig: dict[str, JsonValue]
    sequences: list[PublishedSequence]
    faults: list[str] = []  # Of its files, or of how its recording ended.

    @property
    def drift_calibrated(self) -> bool:
        return bool(self.rig.get("drift_calibrations") and self.rig.get("drift_matches", True))

    @property
    def parts(self) -> list[str]:
        """Its folders in the set."""
        openings = {path for sequence in self.sequences for path in sequence.openings if path}
        return [f"{TAKES}/{self.name}", *sorted(openings), *(sequence.path for sequence in self.sequences)]


class SceneSplit(BaseModel):
    split: Split
    placed: bool = False  # By the operator.


class PublishedSet(VersionedJson):
    # Format 2 added faults and absent scenes. It lacks the takes' folder_name and identity, which told the time of day.
    MIGRATIONS = (only_additions,)

    app_version: str
    settings: PublishSettings
    splits: dict[str, Split]  # By each scene's name, as it is spelled in the takes.
    takes: list[PublishedTake]
    # By a hash of the name, which is private while the scene is left out.
    absent_scenes: dict[str, SceneSplit] = Field(default_factory=dict)

    @property
    def sequences(self) -> list[tuple[PublishedTake, PublishedSequence]]:
        return [(take, sequence) for take in self.takes for sequence in take.sequences]
