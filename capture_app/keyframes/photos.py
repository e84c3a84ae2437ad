"""Makes keyframes from pictures, for recordings that have frames instead of openings."""

import numpy as np

from capture_app.keyframes.maker import Keyframe
from capture_app.keyframes.tally import Tally
from capture_app.keyframes.thresholds import Thresholds, from_motion
from capture_app.keyframes.tone import Tone

_DARK = 0.02  # Of white: below about this much light, a pixel's events no longer follow its logarithm.


class PhotoKeyframes:
    """Their tone curve undoes their levels, so each keyframe shows as the picture that it was."""

    def __init__(self, gamma: float) -> None:
        values = np.linspace(0, 1, 256)
        levels = np.log(values**gamma + _DARK) + 0.5 * values * (
            gamma > 1
        )  # The last term keeps the deepest greys apart.
        self._levels, self._tone = levels.astype(np.float32), Tone(levels, values)
        self._previous: Keyframe | None = None

    def make(self, picture: np.ndarray, motion: Tally, t_us: int, blind_since_us: int) -> Keyframe:
        levels, thresholds = self._levels[picture], Thresholds()
        if self._previous:
            thresholds = from_motion(levels - self._previous.levels, motion.counts, self._previous.thresholds)
        self._previous = Keyframe(t_us, levels, levels, blind_since_us, levels, self._tone, thresholds, levels)
        return self._previous
