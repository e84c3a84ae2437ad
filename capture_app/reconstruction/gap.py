"""Fills the blind time between a closing's start and the next keyframe: by the bundle's RIFE, or by optical flow."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import cv2
import numpy as np

from capture_app.analysis.keyframes.intensity import sample
from capture_app.analysis.keyframes.maker import Keyframe
from capture_app.reconstruction.flow import optical_flow
from capture_app.reconstruction.frame import Frame, keyframe_picture, to_grey
from capture_app.reconstruction.runtime import Model

_MAX_HALVINGS = 3
_NEAR_US = 2000
_FLOW_SIDE = 500  # At 1280×720, finer flow takes three times as long and is no better.


def _advance(picture: np.ndarray, flow: np.ndarray, share: float, grid: np.ndarray) -> np.ndarray:
    """Moves `picture` a share of the way along its flow."""

    def fetch(image: np.ndarray, displacement: np.ndarray) -> np.ndarray:
        places = cv2.scaleAdd(displacement, -share, grid)
        return cv2.remap(image, places, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)

    # The flow is known where things start, but is needed where they arrive.
    return fetch(picture, fetch(flow, flow))


def _halving(model: Model, start: Frame, end: Frame, times: Sequence[int], depth: int = 0) -> Iterator[Frame]:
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
    middle = Frame((start.t_us + end.t_us) // 2, to_grey(model.run("interpolate", pair)[:height, :width]))
    yield from _halving(model, start, middle, [t_us for t_us in times if t_us <= middle.t_us], depth + 1)
    yield from _halving(model, middle, end, [t_us for t_us in times if t_us > middle.t_us], depth + 1)


def first_events(keyframe: Keyframe, gamma: float = 1.0) -> np.ndarray:
    """The scene in the middle of the blind time. It is noisy, so it is used only where something has moved since."""
    change = cv2.bilateralFilter(keyframe.raw_log_intensity, 5, 0.4, 2) - keyframe.log_intensity
    energy = cv2.blur(np.abs(change), (7, 7))
    noise = min(float(np.quantile(sample(energy), 0.3)), 0.15) + 0.01
    return to_grey(keyframe.tone.picture(keyframe.log_intensity + np.clip(energy / noise - 1.6, 0, 1) * change), gamma)


def fill_gap(model: Model, start: Frame, keyframe: Keyframe, times: Sequence[int]) -> Iterator[Frame]:
    gamma = model.manifest.gamma
    if model.interpolates:
        return _halving(model, start, Frame(keyframe.t_us, keyframe_picture(keyframe, gamma)), times)
    return follow_flow(start, keyframe, times, gamma)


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
