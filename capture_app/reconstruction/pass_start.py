"""Where a pass begins. Pictures are in display values, from 0 to 1."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from capture_app.analysis.keyframes.contrast_thresholds import ContrastThresholds
from capture_app.analysis.keyframes.from_frames import BlankKeyframe
from capture_app.analysis.keyframes.maker import Keyframe
from capture_app.analysis.keyframes.tone_curve import ToneCurve
from drivers.formats.events import Size


def pad(picture: np.ndarray, multiple: int) -> np.ndarray:
    """Extends the last two axes, on the right and at the bottom."""
    margins = [(0, -side % multiple) for side in picture.shape[-2:]]
    return np.pad(picture, [(0, 0)] * (picture.ndim - 2) + margins, mode="edge") if np.any(margins) else picture


class PassStart(NamedTuple):
    t_us: int
    picture: np.ndarray
    log_intensity: np.ndarray
    anchor: np.ndarray
    tone: ToneCurve
    thresholds: ContrastThresholds
    imbalance: np.ndarray
    backward: bool = False
    hindsight: bool = False  # Whether the keyframe at the pass's other end is known.
    keyed: bool = True  # If not, there is no keyframe, and the picture is flat.
    opened: bool = False  # Whether an opening came just before, so that all pixels' last events were ON.
    filtered: bool = False  # Whether the sensor passes only the first event of each edge.

    def unkeyed(self) -> PassStart:
        """The same, but from a flat grey."""
        grey = np.full_like(self.log_intensity, self.tone.inverse(0.45))
        return self._replace(picture=self.tone.picture(grey), log_intensity=grey, anchor=grey, keyed=False)

    @staticmethod
    def flat(size: Size) -> PassStart:
        """For a trial run."""
        flat = np.zeros(size.shape, np.float32)
        return PassStart(0, flat, flat, flat, ToneCurve(np.arange(2.0), np.arange(2.0)), ContrastThresholds(), flat)

    @staticmethod
    def after(keyframe: Keyframe, hindsight: Keyframe | None = None) -> PassStart:
        """With `hindsight`, the next keyframe, the sensor is known from this very window."""
        known, scene, tone = hindsight or keyframe, keyframe.log_intensity, keyframe.tone
        picture, anchor = tone.picture(scene), keyframe.anchor
        start = PassStart(keyframe.t_us, picture, scene, anchor, tone, known.thresholds, known.imbalance)
        start = start._replace(hindsight=bool(hindsight), opened=bool(keyframe.opening), filtered=keyframe.filtered)
        return start.unkeyed() if isinstance(keyframe, BlankKeyframe) else start

    @staticmethod
    def before(keyframe: Keyframe) -> PassStart:
        scene, tone, sensor = keyframe.log_intensity_before, keyframe.tone, (keyframe.thresholds, keyframe.imbalance)
        start = PassStart(keyframe.blind_since_us, tone.picture(scene), scene, scene, tone, *sensor)
        return start._replace(backward=True, hindsight=True, filtered=keyframe.filtered)


def earlier_picture(keyframe: Keyframe, start: PassStart) -> np.ndarray:
    """The other keyframe of a live pass. It shows what stood behind the things that were moving at this one."""
    return start.picture if keyframe.earlier_picture is None else keyframe.earlier_picture / np.float32(255)
