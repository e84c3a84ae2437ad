"""The networks' inputs. Pictures are in display values, from 0 to 1."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from capture_app.processing.keyframes.contrast_thresholds import ContrastThresholds
from capture_app.processing.keyframes.maker import Keyframe
from capture_app.processing.keyframes.tone_curve import ToneCurve

# `other` is another keyframe: it shows what stood behind the things that were moving at this one. `trend` is how the
# estimate is changing in forward time, around 0.5. `activity` rises with all events so far, `recent` with the latest.
STEP = ("estimate", "trend", "activity", "recent", "keyframe", "other")
SHARED = STEP[:3]  # With the mixer.
MIX = (
    *("forward", "backward", "keyframe_0", "keyframe_1"),
    *(f"{direction}_{name}" for direction in ("forward", "backward") for name in SHARED),
)


def pad(picture: np.ndarray, multiple: int) -> np.ndarray:
    """Extends the last two axes, on the right and at the bottom."""
    margins = [(0, -side % multiple) for side in picture.shape[-2:]]
    return np.pad(picture, [(0, 0)] * (picture.ndim - 2) + margins, mode="edge") if np.any(margins) else picture


class PassStart(NamedTuple):
    """Where a pass begins."""

    t_us: int
    picture: np.ndarray
    anchor: np.ndarray
    tone: ToneCurve
    thresholds: ContrastThresholds
    imbalance: np.ndarray
    backward: bool = False

    @staticmethod
    def after(keyframe: Keyframe, hindsight: Keyframe | None = None) -> PassStart:
        """With `hindsight`, the next keyframe, the sensor is known from this very window."""
        known, picture = hindsight or keyframe, keyframe.tone.picture(keyframe.log_intensity)
        return PassStart(keyframe.t_us, picture, keyframe.anchor, keyframe.tone, known.thresholds, known.imbalance)

    @staticmethod
    def before(keyframe: Keyframe) -> PassStart:
        log_intensity, tone = keyframe.log_intensity_before, keyframe.tone
        return PassStart(
            keyframe.blind_since_us,
            tone.picture(log_intensity),
            log_intensity,
            tone,
            keyframe.thresholds,
            keyframe.imbalance,
            True,
        )
