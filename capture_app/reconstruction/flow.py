"""Optical flow between two 8-bit pictures."""

from enum import IntEnum

import cv2
import numpy as np

_SMALLEST_SIDE = 32  # OpenCV's flow needs room for its patches.


class Effort(IntEnum):
    LEAST = cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST
    SOME = cv2.DISOPTICAL_FLOW_PRESET_FAST
    MOST = cv2.DISOPTICAL_FLOW_PRESET_MEDIUM


def optical_flow(source: np.ndarray, target: np.ndarray, effort: Effort = Effort.MOST) -> np.ndarray:
    if min(source.shape) < _SMALLEST_SIDE:
        return np.zeros((*source.shape, 2), np.float32)
    flow = cv2.DISOpticalFlow.create(effort)
    if effort is Effort.LEAST:
        flow.setFinestScale(0)  # It is for pictures that have been shrunk already.
    return flow.calc(source, target, None)  # type: ignore[call-overload]
