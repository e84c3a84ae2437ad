"""Makes keyframes from pictures, for recordings that have frames instead of openings."""

import numpy as np

from capture_app.keyframes.learner import Learner
from capture_app.keyframes.maker import Keyframe
from capture_app.keyframes.tally import Tally
from capture_app.keyframes.tone import Tone

DARK = 0.02  # Of white: below about this much light, a pixel's events no longer follow its logarithm.
CLIPPED = 250  # From here up, a picture no longer says how bright the scene was.


class PhotoKeyframes:
    """Their tone curve undoes their levels, so each keyframe shows as the picture that it was."""

    def __init__(self, gamma: float) -> None:
        values = np.linspace(0, 1, 256)
        apart = 0.5 * values * (gamma > 1)  # Or the deepest greys would share one level.
        levels = np.log1p(values**gamma / DARK) + apart
        self._levels, self._tone = levels.astype(np.float32), Tone(levels, values)
        self._measured: np.ndarray | None = None
        self.learner = Learner()

    def make(self, picture: np.ndarray, motion: Tally, t_us: int, blind_since_us: int) -> Keyframe:
        levels = self._levels[picture]
        earlier, self._measured = self._measured, np.where(picture < CLIPPED, levels, np.float32(np.nan))
        if earlier is not None:
            self.learner.compare(earlier, self._measured, motion)
        response, imbalance = self.learner.begin(self._measured)
        return Keyframe(t_us, levels, levels, blind_since_us, levels, self._tone, response, levels, imbalance)
