"""What is simulated. Stored formats name it, so it loads none of the simulator."""

from dataclasses import dataclass

from drivers.sim.motor import IN_FOCUS


@dataclass(frozen=True)
class Simulation:
    scene: str = "demo"
    width: int = 640
    height: int = 360
    light: float = 1.0
    pace: float = 1.0  # How fast the demo scene's objects move.
    flicker: float = 0.0  # The depth of the light's flicker, at twice the mains frequency.
    mains_hz: int = 50
    room: str = "steady"  # One of ROOMS.
    focus: int = IN_FOCUS  # Where the focus motor starts.
    uncalibrated: bool = False  # The lens then does not know its iris's travel, as a real one does not.
    seed: int = 0
    start_us: int = 0  # What the sensor's clock shows at first.
