"""Fills the blind time between a closing's start and the next keyframe, along the optical flow."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import cv2
import numpy as np

from capture_app.analysis.keyframes.intensity import sample
from capture_app.analysis.keyframes.maker import Keyframe
from capture_app.reconstruction.flow import optical_flow
from capture_app.reconstruction.frame import Frame, keyframe_picture, to_grey

_FLOW_SIDE = 500  # At 1280×720, finer flow takes three times as long and is no better.


def _advance(picture: np.ndarray, flow: np.ndarray, share: float, grid: np.ndarray) -> np.ndarray:
    """Moves `picture` a share of the way along its flow."""

    def fetch(image: np.ndarray, displacement: np.ndarray) -> np.ndarray:
        places = cv2.scaleAdd(displacement, -share, grid)
        return cv2.remap(image, places, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)

    # The flow is known where things start, but is needed where they arrive.
    return fetch(picture, fetch(flow, flow))


def first_events(keyframe: Keyframe, gamma: float = 1.0) -> np.ndarray:
    """The scene in the middle of the blind time. It is noisy, so it is used only where something has moved since."""
    change = cv2.bilateralFilter(keyframe.raw_log_intensity, 5, 0.4, 2) - keyframe.log_intensity
    energy = cv2.blur(np.abs(change), (7, 7))
    noise = min(float(np.quantile(sample(energy), 0.3)), 0.15) + 0.01
    return to_grey(keyframe.tone.picture(keyframe.log_intensity + np.clip(energy / noise - 1.6, 0, 1) * change), gamma)


def follow_flow(start: Frame, keyframe: Keyframe, times: Sequence[int], gamma: float = 1.0) -> Iterator[Frame]:
    known = [start, Frame(keyframe.t_us, keyframe_picture(keyframe, gamma))]
    if keyframe.opening and start.t_us < keyframe.opening.middle_us < keyframe.t_us:
        known.insert(1, Frame(keyframe.opening.middle_us, first_events(keyframe, gamma)))
    for earlier, later in pairwise(known):
        if between := [t_us for t_us in times if earlier.t_us < t_us <= later.t_us]:
            yield from _between(earlier, later, between)


def _between(start: Frame, end: Frame, times: Sequence[int]) -> Iterator[Frame]:
    onward, back = (optical_flow(a.picture, b.picture, max_side=_FLOW_SIDE) for a, b in ((start, end), (end, start)))
    grid = np.dstack([*np.indices(start.picture.shape, np.float32)[::-1]])
    for t_us in times:
        share = (t_us - start.t_us) / max(end.t_us - start.t_us, 1)
        early, late = _advance(start.picture, onward, share, grid), _advance(end.picture, back, 1 - share, grid)
        yield Frame(t_us, cv2.addWeighted(early, 1 - share, late, share, 0))
