"""Runs a bundle's SwinIR on a keyframe, in tiles."""

from dataclasses import replace
from itertools import pairwise, product

import cv2
import numpy as np

from capture_app.analysis.keyframes.maker import Keyframe
from capture_app.reconstruction.runtime.networks import Networks

_WHOLE_PIXELS = 100_000  # A DAVIS's picture needs no tiles.
_TILE, _OVERLAP = 296, 16


def _shrink(picture: np.ndarray, factor: int) -> np.ndarray:
    """Antialiased bicubic, with the weights that PyTorch and Pillow use."""
    if factor == 1:
        return picture
    distance = np.abs(np.arange(4 * factor) - 2 * factor + 0.5) / factor
    weights = np.where(distance < 1, np.polyval([1.5, -2.5, 0, 1], distance), np.polyval([-0.5, 2.5, -4, 2], distance))
    total, coverage = (
        cv2.sepFilter2D(plane, -1, weights, weights, borderType=cv2.BORDER_CONSTANT)[
            factor // 2 :: factor, factor // 2 :: factor
        ]
        for plane in (picture, np.ones_like(picture))
    )
    return total / coverage


def _tiles(length: int, whole: bool) -> list[tuple[slice, slice]]:
    """Returns each tile's extent, and the part that it supplies."""
    count = 1 if whole else -(-length // (_TILE - 2 * _OVERLAP))
    edges = [8 * round(length * index / count / 8) for index in range(count)] + [length]
    return [(slice(max(start - _OVERLAP, 0), end + _OVERLAP), slice(start, end)) for start, end in pairwise(edges)]


def denoise_picture(networks: Networks, picture: np.ndarray) -> np.ndarray:
    clean, scratch = np.empty_like(picture), np.empty_like(picture)
    whole = picture.size <= _WHOLE_PIXELS
    for (rows, own_rows), (columns, own_columns) in product(*(_tiles(side, whole) for side in picture.shape)):
        tile = picture[rows, columns]
        padded = np.pad(tile, [(0, -side % 8) for side in tile.shape], "reflect")
        enlarged = networks.picture("denoise", padded[None])
        factor = len(enlarged) // len(padded)
        scratch[rows, columns] = _shrink(enlarged[: factor * tile.shape[0], : factor * tile.shape[1]], factor)
        clean[own_rows, own_columns] = scratch[own_rows, own_columns]
    return clean.clip(0, 1)


def denoise_keyframe(networks: Networks, keyframe: Keyframe) -> Keyframe:
    """Its result takes the place of the built-in denoiser's."""
    tone = keyframe.tone
    picture = denoise_picture(networks, tone(keyframe.raw_log_intensity).astype(np.float32))
    log_intensity = np.interp(picture, tone.values, tone.log_intensity).astype(np.float32)
    return replace(keyframe, log_intensity=log_intensity, anchor=log_intensity, log_intensity_before=log_intensity)
