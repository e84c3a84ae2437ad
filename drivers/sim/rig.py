"""The simulated camera and lens, joined by the light that passes between them."""

from dataclasses import replace

from drivers.cameras.base import CameraSettings
from drivers.clock import Clock
from drivers.errors import UserError
from drivers.formats.events import Size
from drivers.formats.header import MAX_SIDE
from drivers.lenses.base import Lens
from drivers.lenses.lensconnect import LensConnect
from drivers.sim.camera import SimulatedCamera, YieldingClock
from drivers.sim.lens import EmulatedBridge, LensController
from drivers.sim.motor import AXIS_TRAVEL, TRAVEL, Motor
from drivers.sim.optics import Optics
from drivers.sim.room import ROOMS
from drivers.sim.scene import open_scene
from drivers.sim.sensor import SensorModel
from drivers.sim.simulation import Simulation

_MIN_SIDE = 32


class SimulatedRig:
    def __init__(
        self,
        simulation: Simulation,
        clock: Clock | None = None,
        settings: CameraSettings | None = None,
        sensor: SensorModel | None = None,
        optics: Optics | None = None,
        motor: Motor | None = None,
    ) -> None:
        """With a `motor` of the caller's, the lens starts out uncalibrated, as a real one does."""
        size = Size(simulation.width, simulation.height)
        if not _MIN_SIDE <= min(size) <= max(size) <= MAX_SIDE:
            raise UserError(f"Each side of the simulated sensor must be {_MIN_SIDE} to {MAX_SIDE} pixels.")
        if not (room := ROOMS.get(simulation.room)):
            raise UserError(f"There is no room '{simulation.room}'. Give one of: {', '.join(ROOMS)}.")
        if not AXIS_TRAVEL.open <= simulation.focus <= AXIS_TRAVEL.closed:
            raise UserError(f"The simulated focus goes from {AXIS_TRAVEL.open} to {AXIS_TRAVEL.closed}.")
        scene = open_scene(simulation.scene, size, simulation.pace)
        self.clock = clock or YieldingClock()
        self.motor = motor or Motor()
        self.focus = Motor(AXIS_TRAVEL, start=simulation.focus)
        self.controller = LensController(self.motor, self.clock, focus=self.focus)
        self.bridge = EmulatedBridge(self.controller)
        self.lens = LensConnect(self.bridge, "SIMLENS", self.clock)
        travel = self.lens.info.travel if motor or simulation.uncalibrated else TRAVEL
        self.lens.info = replace(self.lens.info, backend="sim", travel=travel)
        usual = Optics(simulation.light, leak=room.leak, flicker=simulation.flicker, flicker_hz=2 * simulation.mains_hz)
        sensor, optics, settings = sensor or SensorModel(), optics or usual, settings or CameraSettings()
        self.camera = SimulatedCamera(simulation, scene, self.motor, self.focus, self.clock, sensor, optics, settings)

    def follow(self, lens: Lens) -> None:
        """Has the simulated iris copy the moves of a real lens, so that one can be tried without a camera."""

        def copy(position: int, speed: int) -> None:
            travel = lens.info.travel
            self.motor.speed = max(
                round(speed * abs(TRAVEL.open - TRAVEL.closed) / abs(travel.open - travel.closed)), 1
            )
            self.motor.command(TRAVEL.position(travel.aperture(position)), self.clock.now())

        lens.on_move = copy
