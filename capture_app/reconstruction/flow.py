"""Optical flow between two 8-bit pictures."""

from enum import IntEnum

import cv2
import numpy as np

_MIN_SIDE = 32  # OpenCV's flow needs room for its patches.


class FlowPreset(IntEnum):
    ULTRAFAST = cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST
    FAST = cv2.DISOPTICAL_FLOW_PRESET_FAST
    MEDIUM = cv2.DISOPTICAL_FLOW_PRESET_MEDIUM


def optical_flow(
    source: np.ndarray, target: np.ndarray, preset: FlowPreset = FlowPreset.MEDIUM, max_side: int | None = None
) -> np.ndarray:
    """With `max_side`, it is found at no larger a size than that, and then enlarged."""
    if min(source.shape) < _MIN_SIDE:
        return np.zeros((*source.shape, 2), np.float32)
    flow = cv2.DISOpticalFlow.create(preset)
    if preset is FlowPreset.ULTRAFAST:
        flow.setFinestScale(0)  # It is for pictures that have been shrunk already.
    while max_side and max(source.shape) >> flow.getFinestScale() > max_side:
        flow.setFinestScale(flow.getFinestScale() + 1)
    return flow.calc(source, target, None)  # type: ignore[call-overload]
