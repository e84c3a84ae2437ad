"""What a keyframe's log intensity would be if it were perfect."""

import numpy as np

from capture_app.analysis.keyframes.denoiser_input import medians_by


class KeyframeScale:
    """From true log intensity to that of one keyframe, which has a scale of its own."""

    def __init__(self, true: np.ndarray, log_intensity: np.ndarray, floor: float = -np.inf) -> None:
        """Values near `floor` belong to pixels that stayed silent, and say nothing of the scale."""
        true, measured = medians_by(true.ravel(), log_intensity.ravel())
        lit = measured > floor + 0.3
        true, measured = (true[lit], measured[lit]) if lit.sum() >= 6 else (true, measured)
        self._span = true[0], true[-1]
        wide = true[-1] - true[0] > 1.5
        self._excess = np.polynomial.Polynomial.fit(true, measured - true, 2 * wide, domain=[-8, 1])

    def __call__(self, true: np.ndarray) -> np.ndarray:
        return true + self._excess(np.clip(true, *self._span))
