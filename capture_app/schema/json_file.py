"""Versioned JSON files that are replaced whole or not at all."""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from capture_app.common.files import retry_while_open
from drivers.errors import FormatError
from drivers.limits import MAX_STORED_BYTES, check_size

Migration = Callable[[dict[str, Any]], dict[str, Any]]  # From one format's JSON to the next one's.


def only_additions(fields: dict[str, Any]) -> dict[str, Any]:
    """The migration to a format whose new keys all have defaults."""
    return fields


def _fault(error: ValueError) -> str:
    if not isinstance(error, ValidationError):
        return f"as JSON ({error})"
    fault = error.errors()[0]
    return f"at {'.'.join(map(str, fault['loc'])) or 'its content'}: {fault['msg']}"


class VersionedJson(BaseModel):
    """To change a format, append to its MIGRATIONS: their number decides its version."""

    model_config = ConfigDict(extra="forbid", validate_assignment=True, allow_inf_nan=False)
    MIGRATIONS: ClassVar[tuple[Migration, ...]] = ()  # From format 1 to 2, from 2 to 3, and so on.

    format: int = 1

    @classmethod
    def newest_format(cls) -> int:
        return len(cls.MIGRATIONS) + 1

    @model_validator(mode="before")
    @classmethod
    def _migrate(cls, fields: Any) -> Any:
        """As a validator, it also reaches a format that is nested in another."""
        if not isinstance(fields, dict):
            return fields
        version = fields.get("format", cls.newest_format())
        if version not in range(1, cls.newest_format() + 1):
            raise ValueError(f"there is no format {version!r}")
        try:
            for migrate in cls.MIGRATIONS[int(version) - 1 :]:
                fields = migrate(dict(fields))
        except (LookupError, TypeError, AttributeError) as error:
            raise ValueError(f"it is not of format {version} ({error!r})") from None
        return {**fields, "format": cls.newest_format()}

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            fields = json.loads(retry_while_open(check_size(path, MAX_STORED_BYTES).read_bytes))
        except (ValueError, RecursionError) as error:
            raise FormatError(f"{path} is not valid JSON ({error}). Repair it or restore a copy.") from None
        version = fields.setdefault("format", 1) if isinstance(fields, dict) else None
        if isinstance(version, int) and version > cls.newest_format():
            raise FormatError(
                f"{path} has format version {version}, and this app reads up to {cls.newest_format()}. Upgrade the app."
            )
        try:
            return cls.model_validate_json(json.dumps(fields))
        except ValidationError as error:
            raise FormatError(f"{path} is not valid {_fault(error)}. Repair it or restore a copy.") from None

    def save(self, path: Path) -> None:
        """Refuses what `load` would refuse. Only its own fields are checked as they are set, not what they hold."""
        try:
            self.model_validate_json(text := self.model_dump_json(indent=2) + "\n")
        except ValueError as error:
            raise FormatError(f"{path} is left as it was: its new content is not valid {_fault(error)}.") from None
        check_size(path, MAX_STORED_BYTES, len(text.encode()) + text.count("\n"))
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f".{path.name}.{os.getpid()}")
        try:
            with draft.open("w", encoding="utf-8") as file:
                file.write(text)
                file.flush()
                os.fsync(file.fileno())
            retry_while_open(draft.replace, path)
        finally:
            draft.unlink(missing_ok=True)
