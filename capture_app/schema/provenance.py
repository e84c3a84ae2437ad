"""What an output was made from, by content. Names and time stamps say nothing about that."""

from collections.abc import Mapping
from pathlib import Path
from typing import Self

from pydantic import BaseModel, Field, JsonValue

import capture_app
from capture_app.common.hashing import content_sha256

IDENTIFYING = "take", "checksums", "events"  # Roles of a take's files. Damage rarely reaches them all.


class Provenance(BaseModel):
    """Equal provenance means equal output, so it also serves as a cache's key."""

    inputs: dict[str, str] = {}  # The SHA-256 of each, by its role, such as "events".
    options: dict[str, JsonValue] = {}
    app_version: str = Field(default_factory=lambda: capture_app.__version__)

    @classmethod
    def of(cls, inputs: Mapping[str, Path], **options: JsonValue) -> Self:
        return cls(inputs={role: content_sha256(path) for role, path in inputs.items()}, options=options)

    def same_recording(self, other: "Provenance") -> bool:
        return any(role in self.inputs and self.inputs[role] == other.inputs.get(role) for role in IDENTIFYING)
