"""Versioned JSON files that are replaced whole or not at all."""

import json
import os
from pathlib import Path
from typing import ClassVar, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from drivers.errors import FormatError
from drivers.limits import MOST_STORED_BYTES, check_size


class Stored(BaseModel):
    model_config = ConfigDict(extra="forbid", validate_assignment=True, allow_inf_nan=False)
    NEWEST_FORMAT: ClassVar[int] = 1

    format: int = 1

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            fields = json.loads(check_size(path, MOST_STORED_BYTES).read_bytes())
        except (ValueError, RecursionError) as error:
            raise FormatError(f"{path} is not valid JSON ({error}). Repair it or restore a copy.") from None
        version = fields.get("format") if isinstance(fields, dict) else None
        if isinstance(version, int) and version > cls.NEWEST_FORMAT:
            raise FormatError(
                f"{path} has format version {version}, and this app reads up to {cls.NEWEST_FORMAT}. Upgrade the app."
            )
        try:
            return cls.model_validate_json(json.dumps(fields))
        except ValidationError as error:
            fault = error.errors()[0]
            field = ".".join(map(str, fault["loc"])) or "its content"
            raise FormatError(f"{path} is not valid at {field}: {fault['msg']}. Repair it or restore a copy.") from None

    def save(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f".{path.name}.{os.getpid()}")
        try:
            with draft.open("w", encoding="utf-8") as file:
                file.write(self.model_dump_json(indent=2) + "\n")
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
