"""Fills the blind time between a closing's start and the next keyframe, by optical flow."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from capture_app.reconstruction.live import Frame

_SMALLEST_SIDE = 32  # OpenCV's flow needs room for its patches.


def _flow(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    if min(source.shape) < _SMALLEST_SIDE:
        return np.zeros((*source.shape, 2), np.float32)
    flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    return flow.calc(source, target, None)  # type: ignore[call-overload]


def _advance(picture: np.ndarray, flow: np.ndarray, share: float, grid: np.ndarray) -> np.ndarray:
    """Moves `picture` a share of the way along its flow."""

    def fetch(image: np.ndarray, displacement: np.ndarray) -> np.ndarray:
        places = cv2.scaleAdd(displacement, -share, grid)
        return cv2.remap(image, places, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)

    # The flow is known where things start, but is needed where they arrive.
    return fetch(picture, fetch(flow, flow))


def fill_gap(start: Frame, end: Frame, times: Sequence[int]) -> Iterator[Frame]:
    if not times:
        return
    onward, back = _flow(start.picture, end.picture), _flow(end.picture, start.picture)
    grid = np.dstack([*np.indices(start.picture.shape, np.float32)[::-1]])
    for t_us in times:
        share = (t_us - start.t_us) / max(end.t_us - start.t_us, 1)
        early, late = _advance(start.picture, onward, share, grid), _advance(end.picture, back, 1 - share, grid)
        yield Frame(t_us, cv2.addWeighted(early, 1 - share, late, share, 0))
