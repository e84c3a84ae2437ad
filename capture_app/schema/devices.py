"""How the drivers' descriptions of their devices are stored.

In memory they are the drivers' own classes. Only what a record here lists reaches a file, so a driver cannot change a
format. If a driver renames a field, rename it here and give the stored key as its alias.
"""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, GetPydanticSchema, TypeAdapter
from pydantic_core import core_schema

from drivers.cameras.base import CameraInfo, CameraSettings
from drivers.lenses.base import IrisTravel, LensInfo
from drivers.sim.simulation import Simulation


class _Record(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, validate_by_name=True, serialize_by_alias=True)


class _RoiRecord(_Record):
    x: int
    y: int
    width: int
    height: int


class _CameraSettingsRecord(_Record):
    biases: dict[str, int] = {}
    masked: tuple[tuple[int, int], ...] = ()
    trail_ms: int = 0
    roi: _RoiRecord | None = None
    trigger: bool = False


class _CameraRecord(_Record):
    backend: str
    model: str
    serial: str
    width: int
    height: int
    settings: _CameraSettingsRecord
    bias_ranges: dict[str, tuple[int, int]]
    filters: dict[str, bool]
    usb3: bool = True


class _IrisTravelRecord(_Record):
    closed: int
    first_light: int
    open: int
    calibrated: bool = False
    overhead: float = 0.0


class _AxisRecord(_Record):
    lowest: int
    highest: int
    position: int | None = None


class _LensRecord(_Record):
    backend: str
    model: str
    serial: str
    travel: _IrisTravelRecord
    iris_range: tuple[int, int]
    min_speed: int
    max_speed: int
    axes: dict[str, _AxisRecord] = {}
    backlash: bool | None = None


class _SimulationRecord(_Record):
    scene: str = "demo"
    width: int = 640
    height: int = 360
    light: float = 1.0
    pace: float = 1.0
    flicker: float = 0.0
    mains_hz: int = 50
    room: str = "steady"
    focus: int = 3000
    uncalibrated: bool = False
    seed: int = 0
    start_us: int = 0


def _stored_as(record: type[_Record], kind: type) -> GetPydanticSchema:
    adapter: TypeAdapter[Any] = TypeAdapter(kind)

    def read(value: Any) -> Any:
        if isinstance(value, kind):
            return value
        return adapter.validate_python(record.model_validate(value).model_dump(by_alias=False, exclude_unset=True))

    def write(value: Any) -> _Record:
        return record.model_validate(value, from_attributes=True)

    writer = core_schema.plain_serializer_function_ser_schema(write)
    return GetPydanticSchema(lambda *_: core_schema.no_info_plain_validator_function(read, serialization=writer))


StoredCamera = Annotated[CameraInfo, _stored_as(_CameraRecord, CameraInfo)]
StoredCameraSettings = Annotated[CameraSettings, _stored_as(_CameraSettingsRecord, CameraSettings)]
StoredLens = Annotated[LensInfo, _stored_as(_LensRecord, LensInfo)]
StoredIrisTravel = Annotated[IrisTravel, _stored_as(_IrisTravelRecord, IrisTravel)]
StoredSimulation = Annotated[Simulation, _stored_as(_SimulationRecord, Simulation)]
