"""The `% key value` lines that begin RAW and DAT files."""

import re
from collections.abc import Mapping, Sequence
from typing import BinaryIO

from drivers.errors import FormatError
from drivers.formats.events import Loss, LossKind, Size

MAX_HEADER_BYTES = 1 << 20
MAX_SIDE = 2048  # EVT2 and EVT3 have 11 bits for a coordinate.

# Old headers have no `% end`, and data may begin with "% " too: only text counts as a header line.
_LINE = re.compile(rb"% +([A-Za-z][\w.-]+)([^\x00-\x08\x0a-\x1f]*)\r?\n")
_MAX_LOSSES = 100
_VGA, _HD = Size(640, 480), Size(1280, 720)
_SYSTEMS = {"21": ("EVT2", _VGA), "28": ("EVT2", _VGA), "48": ("EVT3", _HD), "49": ("EVT3", _HD), "50": ("EVT3", _HD)}
_EVT_VERSIONS = {"2.0": "EVT2", "2.1": "EVT21", "3.0": "EVT3"}


def read_header(file: BinaryIO) -> dict[str, str]:
    """Returns the fields, with keys in lower case, and leaves the file at its first byte of data."""
    text = file.read(MAX_HEADER_BYTES)
    fields: dict[str, str] = {}
    end = 0
    while line := _LINE.match(text, end):
        end = line.end()
        key = line[1].decode().lower()
        if key == "end":
            break
        fields[key] = " ".join(line[2].decode(errors="replace").split())
    else:
        if len(text) == MAX_HEADER_BYTES and text.startswith(b"% ", end) and b"\n" not in text[end:]:
            raise FormatError(f"its header is longer than {MAX_HEADER_BYTES} bytes, so it is probably damaged")
    file.seek(end)
    return fields


def raw_encoding(fields: Mapping[str, str]) -> str:
    if "format" in fields:
        return fields["format"].split(";")[0].strip().upper()
    if "evt" in fields:
        return _EVT_VERSIONS.get(fields["evt"], f"EVT {fields['evt']}")
    if fields.get("system_id") in _SYSTEMS:
        return _SYSTEMS[fields["system_id"]][0]
    raise FormatError("it has no header that names an event format. Give a Prophesee .raw or .dat recording")


def _options(fields: Mapping[str, str]) -> dict[str, str]:
    return {**fields, **dict(re.findall(r"; *(\w+)=([^;]*)", fields.get("format", "")))}


def has_legacy_word_order(fields: Mapping[str, str]) -> bool:
    """Of EVT2.1. Where the header does not say, the camera's age does."""
    usual = "legacy" if fields.get("system_id") in _SYSTEMS else "little"
    return _options(fields).get("endianness", usual).strip() == "legacy"


def stated_size(fields: Mapping[str, str]) -> Size | None:
    options = _options(fields)
    if "width" in options and "height" in options:
        text = f"{options['width']}x{options['height']}"
    elif "geometry" in fields:
        text = fields["geometry"]
    else:
        return _SYSTEMS[fields["system_id"]][1] if fields.get("system_id") in _SYSTEMS else None
    sides = re.fullmatch(r" *([0-9]{1,9}) *x *([0-9]{1,9}) *", text)
    if not sides or not all(0 < int(side) <= MAX_SIDE for side in sides.groups()):
        raise FormatError(f"its header gives the sensor size as '{text}'; each side must be 1 to {MAX_SIDE} pixels")
    return Size(int(sides[1]), int(sides[2]))


def losses_field(losses: Sequence[Loss]) -> dict[str, str]:
    """For a file that is made from a damaged one. The last of many takes up the rest."""
    kept = list(losses[:_MAX_LOSSES])
    if rest := losses[_MAX_LOSSES:]:
        kept.append(Loss(LossKind.GAP, min(loss.start_us for loss in rest), max(loss.end_us for loss in rest)))
    return {"losses": " ".join(":".join(str(int(part)) for part in loss) for loss in kept)} if kept else {}


def stated_losses(fields: Mapping[str, str]) -> tuple[Loss, ...]:
    rows = re.findall(r"\b([0-9]):([0-9]{1,18}):([0-9]{1,18}):([0-9]{1,18})\b", fields.get("losses", ""))
    return tuple(Loss(LossKind(int(kind)), *map(int, rest)) for kind, *rest in rows if int(kind) < len(LossKind))


def evt3_header(size: Size, extra: Mapping[str, str] | None = None) -> bytes:
    """Returns a header that every version of Metavision accepts."""
    fields = {
        **(extra or {}),
        "evt": "3.0",
        "format": f"EVT3;height={size.height};width={size.width}",
        "geometry": f"{size.width}x{size.height}",
    }
    return "".join([*(f"% {key} {' '.join(value.split())}\n" for key, value in fields.items()), "% end\n"]).encode()
