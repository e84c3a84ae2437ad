"""What the application needs of a camera."""

from dataclasses import dataclass, field
from typing import Protocol

from drivers.cameras.backends import BACKENDS
from drivers.errors import DeviceError, UserError
from drivers.formats.events import Size
from drivers.formats.roi import Roi

# The IMX636's biases, with the offsets from its factory trim that Metavision accepts.
BIAS_RANGES = {
    "bias_diff_on": (-85, 140),
    "bias_diff_off": (-35, 190),
    "bias_diff": (-25, 23),
    "bias_fo": (-35, 55),
    "bias_hpf": (0, 120),
    "bias_refr": (-20, 235),
}
MASK_SLOTS = 64
TRAIL_RANGE_MS = (1, 100)


class NoCamera(DeviceError):
    """None is attached."""


class NoDriver(DeviceError):
    """The backend's library cannot be used."""


@dataclass(frozen=True)
class CameraSettings:
    """Rate control, the STC filters and anti-flicker spoil first-event times, so there is no way to turn them on."""

    biases: dict[str, int] = field(default_factory=lambda: dict.fromkeys(BIAS_RANGES, 0))
    masked: tuple[tuple[int, int], ...] = ()  # Pixels to silence, as (x, y).
    trail_ms: int = 0  # The TRAIL filter keeps only the first event of a run. 0 is off.
    roi: Roi | None = None  # This and the trigger input are set when the camera opens.
    trigger: bool = False


@dataclass(frozen=True)
class CameraInfo:
    backend: str
    model: str
    serial: str
    width: int
    height: int
    settings: CameraSettings  # As read back.
    bias_ranges: dict[str, tuple[int, int]]
    filters: dict[str, bool]  # Whether each is on. One that the backend cannot switch is left out.
    usb3: bool = True

    @property
    def size(self) -> Size:
        return Size(self.width, self.height)

    @property
    def simulated(self) -> bool:
        return self.backend == "sim"

    def check(self, settings: CameraSettings) -> None:
        """Refuses settings that this camera cannot take."""
        for name, value in settings.biases.items():
            if name not in self.bias_ranges:
                raise UserError(f"This camera has no {name}. It has {', '.join(self.bias_ranges)}.")
            low, high = self.bias_ranges[name]
            if not low <= value <= high:
                raise UserError(f"{name} must be an offset from {low} to {high}, not {value}.")
        if len(settings.masked) > MASK_SLOTS:
            raise UserError(f"The camera can mask {MASK_SLOTS} pixels, not {len(settings.masked)}.")
        if not all(0 <= x < self.width and 0 <= y < self.height for x, y in settings.masked):
            raise UserError(f"A masked pixel lies outside the {self.size} sensor.")
        if settings.trail_ms and "trail" not in self.filters:
            others = " or ".join(name for name, backend in BACKENDS.items() if backend.trail_filter)
            raise UserError(f"The {self.backend} backend has no TRAIL filter. Use --camera {others}.")
        if settings.trail_ms and not TRAIL_RANGE_MS[0] <= settings.trail_ms <= TRAIL_RANGE_MS[1]:
            raise UserError("The TRAIL filter's time must be from {} to {} ms, or 0 for off.".format(*TRAIL_RANGE_MS))
        if settings.roi:
            settings.roi.check(self.size)


class Camera(Protocol):
    """One thread reads, finishes and closes it. Any thread may call `configure` and look at the properties."""

    @property
    def info(self) -> CameraInfo: ...

    @property
    def temperature(self) -> float | None:
        """The latest reading in °C, if there has been one."""

    @property
    def overflows(self) -> int:
        """How often the host has dropped data so far. A `read` that raises it begins just after the loss."""

    def configure(self, settings: CameraSettings) -> None:
        """Checks the settings at once. `info` shows them after a later `read`."""

    def read(self, timeout: float) -> bytes:
        """Returns the next EVT3 bytes, cut anywhere, or none after `timeout` seconds. Raises DeviceError if gone."""

    def finish(self) -> bytes:
        """Ends the stream, and returns what was still on its way."""

    def close(self) -> None:
        """May be called more than once."""
