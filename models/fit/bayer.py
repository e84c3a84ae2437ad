"""A colour sensor. Each pixel is fitted by itself, so the mosaic's four channels never mix until the very end."""

import cv2
import numpy as np


def mosaic(picture: np.ndarray, pattern: str) -> np.ndarray:
    """Returns what each pixel itself saw of an RGB picture. A grey one is a mosaic already."""
    if picture.ndim == 2:
        return picture
    own = np.empty(picture.shape[:2], np.uint8)
    for (row, column), colour in zip(np.ndindex(2, 2), pattern, strict=True):
        own[row::2, column::2] = picture[row::2, column::2, "RGB".index(colour)]
    return own


def demosaic(picture: np.ndarray, pattern: str) -> np.ndarray:
    """Returns BGR."""
    return cv2.cvtColor(picture, getattr(cv2, f"COLOR_Bayer{pattern}2BGR"))
