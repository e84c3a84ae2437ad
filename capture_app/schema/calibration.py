"""What is stored for a lens and for a camera."""

from datetime import datetime

from pydantic import AwareDatetime, Field

from capture_app.common.wording import counted
from capture_app.schema.devices import StoredIrisTravel
from capture_app.schema.json_file import VersionedJson
from drivers.cameras.base import MASK_SLOTS


class IrisCalibration(VersionedJson):
    made: datetime
    travel: StoredIrisTravel
    dark: bool  # Whether the closed iris blocks the light.
    delay: float  # Seconds from a command to a change of light.
    ramps: dict[float, float]  # By v_A: the seconds that a quarter of the travel takes.

    def __str__(self) -> str:
        travel = self.travel
        ramps = ", ".join(f"{seconds:.3f} s at v_A {speed:g}" for speed, seconds in self.ramps.items())
        darkness = "Closed is dark." if self.dark else "Light passes the closed iris, so keyframes will be poor."
        return (
            f"Closed at {travel.closed}, first light at {travel.first_light}, fully open at {travel.open}. {darkness} "
            f"The light follows a command after {1000 * self.delay:.0f} ms. A quarter opening takes {ramps}."
        )


class HotPixels(VersionedJson):
    made: datetime
    pixels: list[tuple[int, int]] = Field(max_length=MASK_SLOTS)  # As (x, y), the hottest first.
    found: int

    def __str__(self) -> str:
        return f"Found {counted(self.found, 'hot pixel')} and masked {len(self.pixels)}."


class FocusResult(VersionedJson):
    """Autofocus's last one. The takes that follow it are held against its sharpness."""

    made: AwareDatetime
    sharpness: float
    roi: str
    zoom: int | None
