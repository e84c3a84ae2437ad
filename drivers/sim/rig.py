"""The simulated camera and lens, joined by the light that passes between them."""

from dataclasses import dataclass

from drivers.clock import Clock
from drivers.errors import UserError
from drivers.events.batch import Size
from drivers.events.header import MAX_SIDE
from drivers.lenses.lensconnect import LensConnect
from drivers.sim.camera import SimulatedCamera, YieldingClock
from drivers.sim.lens import EmulatedBridge, LensController
from drivers.sim.motor import TRAVEL, Motor
from drivers.sim.optics import Optics
from drivers.sim.scene import open_scene
from drivers.sim.sensor import SensorModel

_SMALLEST_SIDE = 32


@dataclass(frozen=True)
class Simulation:
    scene: str = "demo"
    width: int = 640
    height: int = 360
    light: float = 1.0
    seed: int = 0
    start_us: int = 0  # What the sensor's clock shows at first.


class SimulatedRig:
    def __init__(self, simulation: Simulation, clock: Clock | None = None, sensor: SensorModel | None = None) -> None:
        size = Size(simulation.width, simulation.height)
        if not _SMALLEST_SIDE <= min(size) <= max(size) <= MAX_SIDE:
            raise UserError(f"Each side of the simulated sensor must be {_SMALLEST_SIDE} to {MAX_SIDE} pixels.")
        scene = open_scene(simulation.scene, size)
        self.clock = clock or YieldingClock()
        self.motor = Motor()
        self.bridge = EmulatedBridge(LensController(self.motor, self.clock))
        self.lens = LensConnect(self.bridge, "SIMLENS", self.clock, TRAVEL, simulated=True)
        optics = Optics(light=simulation.light)
        self.camera = SimulatedCamera(
            size, scene, self.motor, self.clock, sensor or SensorModel(), optics, simulation.seed, simulation.start_us
        )
