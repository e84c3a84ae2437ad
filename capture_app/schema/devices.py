"""The drivers' descriptions of their devices, as they are stored. Their fields are keys in users' files.

A test holds the list of those keys, so a driver that adds or renames a field needs a migration.
"""

from typing import Annotated, Any

from pydantic import PlainSerializer, TypeAdapter

from drivers.cameras.base import CameraInfo, CameraSettings
from drivers.lenses.base import IrisTravel, LensInfo
from drivers.sim.simulation import Simulation


def _as_declared(kind: type) -> PlainSerializer:
    """A driver or a script may have put NumPy's numbers in, which JSON does not take."""
    adapter: TypeAdapter[Any] = TypeAdapter(kind)
    return PlainSerializer(lambda value: adapter.validate_python(adapter.dump_python(value, warnings=False)), kind)


StoredCamera = Annotated[CameraInfo, _as_declared(CameraInfo)]
StoredCameraSettings = Annotated[CameraSettings, _as_declared(CameraSettings)]
StoredLens = Annotated[LensInfo, _as_declared(LensInfo)]
StoredIrisTravel = Annotated[IrisTravel, _as_declared(IrisTravel)]
StoredSimulation = Annotated[Simulation, _as_declared(Simulation)]
