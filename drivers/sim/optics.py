"""What the simulated lens does to the light."""

import math
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

_UNIT_APERTURE = 0.25
_DEFOCUS = 0.05  # Blur at that aperture and a whole travel out of focus, as a share of the width.
_WIDEST_KERNEL = 1.5  # A wider blur is made at a smaller size.


@lru_cache(8)
def _lean(asymmetry: float, exponent: float, width: int) -> np.ndarray:
    """A pixel in the dark integrates, so its first event's time goes with the light to the -1 / (exponent + 1)."""
    return (1 + asymmetry * (np.arange(width, dtype=np.float32) / width - 0.5)) ** (exponent + 1)


@dataclass(frozen=True)
class Optics:
    light: float = 1.0
    exponent: float = 2.0  # Transmittance grows with this power of the aperture; 2 if the motor moves the diameter.
    asymmetry: float = 0.01  # How much earlier the right edge fires than the left, as a share of the time.
    leak: float = 0.0  # The light that passes the closed iris, as a share of a quarter opening's.
    flicker: float = 0.0
    flicker_hz: float = 100.0
    diffraction: float = 0.1  # Blur in pixels at full aperture. It grows as the iris narrows.

    def gain(self, aperture: float, width: int) -> np.ndarray:
        """Returns each column's transmittance."""
        lean = _lean(self.asymmetry, self.exponent, width)
        return lean * np.float32(self.light * ((aperture / _UNIT_APERTURE) ** self.exponent + self.leak))

    def lamp(self, t: float) -> float:
        return 1 + self.flicker * math.sin(2 * math.pi * self.flicker_hz * t)

    def blur(self, scene: np.ndarray, aperture: float, defocus: float = 0.0) -> np.ndarray:
        """`defocus` is the focus motor's distance from its best place, as a share of its travel."""
        height, width = scene.shape
        circle = _DEFOCUS * width * abs(defocus) * aperture / _UNIT_APERTURE
        sigma = float(np.hypot(self.diffraction / max(aperture, 0.03), circle))
        if (shrink := int(circle / _WIDEST_KERNEL)) < 2:
            return cv2.GaussianBlur(scene, (0, 0), sigma) if sigma > 0.5 or circle > 0.2 else scene
        small = cv2.resize(scene, (-(-width // shrink), -(-height // shrink)), interpolation=cv2.INTER_AREA)
        return cv2.resize(cv2.GaussianBlur(small, (0, 0), sigma / shrink), (width, height))
