"""Fills the blind time with a bundle's RIFE."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from capture_app.reconstruction.frame import Frame, to_grey
from capture_app.reconstruction.runtime.networks import Networks

_MAX_HALVINGS = 3
_NEAR_US = 2000


def interpolate(networks: Networks, start: Frame, end: Frame, times: Sequence[int], depth: int = 0) -> Iterator[Frame]:
    """RIFE gives only midpoints, so the gap is halved until one lies near each of `times`."""
    if not times:
        return
    if depth == _MAX_HALVINGS or (len(times) == 1 and min(times[0] - start.t_us, end.t_us - times[0]) <= _NEAR_US):
        for t_us in times:
            share = (t_us - start.t_us) / max(end.t_us - start.t_us, 1)
            yield Frame(t_us, cv2.addWeighted(start.picture, 1 - share, end.picture, share, 0))
        return
    height, width = start.picture.shape
    margins = [(0, 0), (0, max(height + -height % 32, 64) - height), (0, max(width + -width % 32, 64) - width)]
    pair = np.pad(np.stack([start.picture, end.picture]) / np.float32(255), margins)
    middle = Frame((start.t_us + end.t_us) // 2, to_grey(networks.picture("interpolate", pair)[:height, :width]))
    yield from interpolate(networks, start, middle, [t_us for t_us in times if t_us <= middle.t_us], depth + 1)
    yield from interpolate(networks, middle, end, [t_us for t_us in times if t_us > middle.t_us], depth + 1)
