"""Metavision's `.bias` files and its JSON camera settings."""

import json
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from drivers.cameras.base import BIAS_RANGES, CameraSettings
from drivers.errors import FormatError
from drivers.formats.roi import Roi
from drivers.limits import MAX_SETTINGS_BYTES, check_size

_BIAS_LINE = re.compile(r"([+-]?(?:0[xX][0-9a-fA-F]+|[0-9]+))\s*%\s*(\w+).*")
_HARMFUL = {"event_rate_control_state": "rate control", "afk_state": "anti-flicker"}


def load_settings(path: Path, base: CameraSettings) -> tuple[CameraSettings, list[str]]:
    """Returns `base` with what the file sets, and the names of whatever it asks for that stays off."""
    check_size(path, MAX_SETTINGS_BYTES)
    try:
        text = path.read_text(encoding="utf-8-sig")
        if path.suffix.lower() == ".json":
            return _from_json(json.loads(text), base)
        return _with_biases(base, _from_bias_file(text)), []
    except (FormatError, ValueError, OverflowError, RecursionError) as error:
        raise FormatError(f"Cannot use {path}: {error}.") from None
    except (KeyError, TypeError, AttributeError, IndexError):
        raise FormatError(f"Cannot use {path}: it is not laid out as Metavision's camera settings are.") from None


def save_settings(path: Path, settings: CameraSettings) -> None:
    """A `.bias` file holds the biases alone."""
    if path.suffix.lower() == ".json":
        text = json.dumps(_to_json(settings), indent=1) + "\n"
    else:
        text = "".join(f"{value:<4} % {name}\n" for name, value in settings.biases.items())
    path.write_text(text, encoding="utf-8")


def _from_bias_file(text: str) -> list[tuple[str, int]]:
    biases = []
    for number, line in enumerate(map(str.strip, text.replace("−", "-").splitlines()), 1):
        if not line or line.startswith(("%", "#")):
            continue
        if not (match := _BIAS_LINE.fullmatch(line)):
            raise FormatError(f"line {number} is '{line[:40]}', but should be like '34 % bias_diff_on'")
        biases.append((match[2].lower(), int(match[1], 16 if "x" in match[1].lower() else 10)))
    if not biases:
        raise FormatError("it holds no biases")
    return biases


def _with_biases(base: CameraSettings, pairs: list[tuple[str, int]]) -> CameraSettings:
    biases = dict(pairs)
    if "bias_pr" in biases or any(value > 1000 for value in biases.values()):
        raise FormatError("it holds a Gen3 sensor's absolute biases, and an EVK4 takes offsets for its IMX636")
    for name, value in pairs:
        if name not in BIAS_RANGES:
            raise FormatError(f"an EVK4 has no {name}")
        if value != biases[name]:
            raise FormatError(f"it sets {name} to both {value} and {biases[name]}")
    # A bias that the file leaves out is at the factory trim, as it is when Metavision opens the camera with it.
    return replace(base, biases=dict.fromkeys(BIAS_RANGES, 0) | biases)


def _whole(value: Any) -> int:
    if isinstance(value, bool) or float(value) != int(float(value)):
        raise FormatError(f"{value} is not a whole number")
    return int(float(value))


def _from_json(states: dict[str, Any], settings: CameraSettings) -> tuple[CameraSettings, list[str]]:
    if not any(key.endswith("_state") for key in states):
        raise FormatError("it holds none of Metavision's camera settings")
    left_off = [name for key, name in _HARMFUL.items() if states.get(key, {}).get("enabled")]
    if state := states.get("ll_biases_state"):
        settings = _with_biases(settings, [(bias["name"], _whole(bias.get("value", 0))) for bias in state["bias"]])
    if (state := states.get("event_trail_filter_state")) is not None:
        plain = state.get("filtering_type", "TRAIL") in ("TRAIL", 0)
        left_off += ["the STC filter"] * bool(state.get("enabled") and not plain)
        trail_ms = round(_whole(state.get("threshold", 10_000)) / 1000) if state.get("enabled") and plain else 0
        settings = replace(settings, trail_ms=trail_ms)
    if (state := states.get("roi_state")) is not None:
        windows = state.get("window", []) if state.get("enabled") else []
        windows = [windows] if isinstance(windows, dict) else windows
        usable = len(windows) == 1 and state.get("mode", "ROI") in ("ROI", 0)
        left_off += ["a region that is not one window"] * bool(state.get("enabled") and not usable)
        roi = Roi(*(_whole(windows[0].get(key, 0)) for key in ("x", "y", "width", "height"))) if usable else None
        settings = replace(settings, roi=roi)
    if masks := [mask for mask in states.get("digital_event_mask_state", {}).get("mask", []) if mask.get("enabled")]:
        settings = replace(settings, masked=tuple((_whole(m.get("x", 0)), _whole(m.get("y", 0))) for m in masks))
    if (state := states.get("trigger_in_state")) is not None:
        settings = replace(settings, trigger=any(channel.get("enabled") for channel in state.get("channel_status", [])))
    left_off += ["the digital crop"] * bool(states.get("digital_crop_state", {}).get("enabled"))
    return settings, left_off


def _to_json(settings: CameraSettings) -> dict[str, Any]:
    trail = {"filtering_type": "TRAIL", "threshold": 1000 * settings.trail_ms} if settings.trail_ms else {}
    roi = {"mode": "ROI", "window": [vars(settings.roi)]} if settings.roi else {}
    return {
        "ll_biases_state": {"bias": [{"name": name, "value": value} for name, value in settings.biases.items()]},
        **{key: {"enabled": False} for key in _HARMFUL},
        "event_trail_filter_state": {"enabled": bool(trail), **trail},
        "roi_state": {"enabled": bool(roi), **roi},
        "digital_event_mask_state": {"mask": [{"x": x, "y": y, "enabled": True} for x, y in settings.masked]},
        "trigger_in_state": {"channel_status": [{"channel": "MAIN", "enabled": settings.trigger}]},
    }
