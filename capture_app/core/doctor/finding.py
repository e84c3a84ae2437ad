"""The result of one check."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Finding:
    check: str
    status: str  # ok, or what is wrong.
    detail: str
    remedy: str = ""

    @property
    def ok(self) -> bool:
        return self.status == "ok"
