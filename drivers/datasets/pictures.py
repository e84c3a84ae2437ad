"""Ordinary frames, whatever their depth and colour."""

from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np

from drivers.errors import FormatError
from drivers.formats.header import MAX_SIDE
from drivers.limits import MAX_PICTURE_BYTES, check_size

_WHITES = tuple((1 << bits) - 1 for bits in (8, 10, 12, 14, 16))


def read_picture(path: Path) -> np.ndarray:
    return decode_picture(np.fromfile(check_size(path, MAX_PICTURE_BYTES), np.uint8), str(path))


def decode_picture(data: np.ndarray, name: str) -> np.ndarray:
    """Returns grey or RGB, at the stored depth."""
    too_large = FormatError(f"{name} is larger than {MAX_SIDE} pixels on a side, which no supported sensor is.")
    if data[12:16].tobytes() == b"IHDR" and len(data) > 24 and data[16:24].view(">u4").max() > MAX_SIDE:
        raise too_large  # A small PNG can unpack to gigabytes.
    picture = cv2.imdecode(data, cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR) if len(data) else None
    if picture is None:
        raise FormatError(f"Cannot read {name} as a picture. Restore it from a copy.")
    if max(picture.shape[:2]) > MAX_SIDE:
        raise too_large
    return grey_or_rgb(picture, bgr=True)


def grey_or_rgb(pixels: np.ndarray, bgr: bool = False) -> np.ndarray:
    """Takes channels first or last, and drops alpha."""
    if pixels.ndim == 3 and pixels.shape[2] > 4:
        pixels = np.moveaxis(pixels, 0, 2)
    if pixels.ndim == 2:
        return pixels
    if pixels.ndim != 3 or pixels.shape[2] not in (1, 3, 4):
        raise ValueError(f"a frame of shape {pixels.shape} is neither grey nor colour")
    return pixels[..., 0] if pixels.shape[2] == 1 else pixels[..., 2::-1] if bgr else pixels[..., :3]


def white_level(pictures: Iterable[np.ndarray]) -> float:
    """Sensors of 10 to 14 bits are stored in 16, and floats run to 1 or to 255: the brightest value tells."""
    peak, fractions = 0.0, False
    for picture in pictures:
        peak = max(peak, float(picture.max(initial=0, where=np.isfinite(picture))))
        fractions |= picture.dtype.kind == "f"
    return max(peak, 1) if fractions and peak < 2 else next((white for white in _WHITES if peak <= white), peak)


def to_8_bits(picture: np.ndarray, white: float) -> np.ndarray:
    return np.rint(np.nan_to_num(picture.astype(np.float64)).clip(0, white) * (255 / white)).astype(np.uint8)
