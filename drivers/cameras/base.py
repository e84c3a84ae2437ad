"""What the application needs of a camera."""

from dataclasses import dataclass, field
from typing import Protocol

from drivers.events.batch import Size


@dataclass(frozen=True)
class CameraInfo:
    model: str
    serial: str
    width: int
    height: int
    simulated: bool = False
    biases: dict[str, int] = field(default_factory=dict)  # Offsets from the factory trim.
    filters: dict[str, bool] = field(default_factory=dict)

    @property
    def size(self) -> Size:
        return Size(self.width, self.height)


class Camera(Protocol):
    """Streams from the first `read` on."""

    @property
    def info(self) -> CameraInfo: ...

    def read(self, timeout: float) -> bytes:
        """Returns the next EVT3 bytes, cut anywhere, or none after `timeout` seconds. Raises DeviceError if gone."""

    def close(self) -> None:
        """May be called more than once."""
