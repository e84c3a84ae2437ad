"""What a keyframe's log intensity would be if it were perfect."""

import numpy as np

from capture_app.processing.keyframes.denoiser_input import medians_by
from models.training.scenes import RandomShot


class Truth:
    """The scene in the log intensity of one keyframe, which has its own scale."""

    def __init__(self, shot: RandomShot, t_us: int, log_intensity: np.ndarray, floor: float = -np.inf) -> None:
        """Values near `floor` belong to pixels that stayed silent, and say nothing of the scale."""
        self._shot = shot
        true, measured = medians_by(np.log(self._intensity(t_us)).ravel(), log_intensity.ravel())
        lit = measured > floor + 0.3
        true, measured = (true[lit], measured[lit]) if lit.sum() >= 6 else (true, measured)
        self._span = true[0], true[-1]
        wide = true[-1] - true[0] > 1.5
        self._excess = np.polynomial.Polynomial.fit(true, measured - true, 2 * wide, domain=[-8, 1])

    def log_intensity(self, t_us: int) -> np.ndarray:
        return self.to_log_intensity(self._intensity(t_us))

    def to_log_intensity(self, intensity: np.ndarray) -> np.ndarray:
        true = np.log(intensity)
        return true + self._excess(np.clip(true, *self._span))

    def _intensity(self, t_us: int) -> np.ndarray:
        shot = self._shot
        return shot.scene.render(t_us / 1e6) * shot.optics.light + shot.sensor.dark_current
