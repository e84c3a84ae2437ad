"""Opens the camera and the lens that the user asked for."""

from dataclasses import dataclass, field
from typing import NamedTuple

from drivers.cameras.base import Camera
from drivers.clock import Clock
from drivers.errors import DeviceError
from drivers.lenses.base import Lens
from drivers.sim.rig import SimulatedRig, Simulation


class Rig(NamedTuple):
    camera: Camera
    lens: Lens
    clock: Clock


@dataclass(frozen=True)
class RigChoice:
    camera: str | None = None  # None is whichever is attached, and never the simulator.
    lens: str | None = None
    simulation: Simulation = field(default_factory=Simulation)


def open_rig(choice: RigChoice) -> Rig:
    if choice.camera != "sim" or choice.lens not in (None, "sim"):
        raise DeviceError("This version has no driver for a real camera. Use --camera sim for the simulated rig.")
    rig = SimulatedRig(choice.simulation)
    return Rig(rig.camera, rig.lens, rig.clock)
