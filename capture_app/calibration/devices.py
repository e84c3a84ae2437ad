"""What is stored for a lens and for a camera."""

from datetime import datetime
from pathlib import Path

from pydantic import Field

from capture_app.places import calibration_path
from capture_app.stored import Stored
from drivers.cameras.base import MASK_SLOTS, CameraInfo
from drivers.lenses.base import IrisTravel, LensInfo


class IrisCalibration(Stored):
    made: datetime
    travel: IrisTravel
    dark: bool  # Whether the closed iris blocks the light.
    delay: float  # Seconds from a command to a change of light.
    ramps: dict[float, float]  # By v_A: the seconds that a quarter of the travel takes.

    @staticmethod
    def path(lens: LensInfo) -> Path:
        return calibration_path("iris", lens.backend, lens.serial)

    def __str__(self) -> str:
        travel = self.travel
        ramps = ", ".join(f"{seconds:.3f} s at v_A {speed:g}" for speed, seconds in self.ramps.items())
        darkness = "Closed is dark." if self.dark else "Light passes the closed iris, so keyframes will be poor."
        return (
            f"Closed at {travel.closed}, first light at {travel.first_light}, fully open at {travel.open}. {darkness} "
            f"The light follows a command after {1000 * self.delay:.0f} ms. A quarter opening takes {ramps}."
        )


class HotPixels(Stored):
    made: datetime
    pixels: list[tuple[int, int]] = Field(max_length=MASK_SLOTS)  # As (x, y), the hottest first.
    found: int

    @staticmethod
    def path(camera: CameraInfo) -> Path:
        return calibration_path("hot-pixels", camera.serial, f"{camera.width}x{camera.height}")

    def __str__(self) -> str:
        return f"Found {self.found} hot pixels and masked {len(self.pixels)}."
