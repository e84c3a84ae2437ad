"""What the simulated iris does to the light."""

from dataclasses import dataclass

import cv2
import numpy as np

_UNIT_APERTURE = 0.25


@dataclass(frozen=True)
class Optics:
    light: float = 1.0
    exponent: float = 2.0  # Transmittance grows with this power of the aperture; 2 if the motor moves the diameter.
    asymmetry: float = 0.01  # How much earlier the right edge fires than the left, as a share of the time.
    leak: float = 0.0  # The light that passes the closed iris, as a share of a quarter opening's.
    flicker: float = 0.0
    diffraction: float = 0.1  # Blur in pixels at full aperture. It grows as the iris narrows.

    def gain(self, aperture: float, width: int) -> np.ndarray:
        """Returns each column's transmittance."""
        # A pixel in the dark integrates, so its first event's time goes with the light to the -1 / (exponent + 1).
        lean = (1 + self.asymmetry * (np.arange(width, dtype=np.float32) / width - 0.5)) ** (self.exponent + 1)
        return lean * np.float32(self.light * ((aperture / _UNIT_APERTURE) ** self.exponent + self.leak))

    def lamp(self, t: float) -> float:
        return 1 + self.flicker * float(np.sin(2 * np.pi * 100 * t))

    def blur(self, scene: np.ndarray, aperture: float) -> np.ndarray:
        sigma = self.diffraction / max(aperture, 0.03)
        return cv2.GaussianBlur(scene, (0, 0), sigma) if sigma > 0.5 else scene
