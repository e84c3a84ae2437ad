import json
from dataclasses import asdict, dataclass, replace

import pytest

from capture_app.schema.calibration import IrisCalibration
from capture_app.schema.take import Take
from drivers.errors import FormatError
from drivers.formats.roi import Roi
from drivers.lenses.base import IrisTravel
from tests.bench import FORMAT_1


@pytest.mark.parametrize("name", ["camera", "lens", "simulation"])
def test_every_field_of_a_driver_is_stored(name):
    """A new one needs a place in its record, and a migration."""
    take = Take.load(FORMAT_1 / "take/take.json")
    take.camera = replace(take.camera, settings=replace(take.camera.settings, roi=Roi(0, 0, 32, 32)))
    assert take.model_dump()[name] == asdict(getattr(take, name))


def test_a_driver_cannot_change_a_format():
    @dataclass(frozen=True)
    class Extended(IrisTravel):
        backlash: int = 3

    calibration = IrisCalibration.load(FORMAT_1 / "iris.json")
    stored = calibration.model_dump_json()
    calibration.travel = Extended(**asdict(calibration.travel))
    assert calibration.model_dump_json() == stored


def test_a_fault_in_a_device_is_named_by_its_key(tmp_path):
    fields = json.loads((FORMAT_1 / "take/take.json").read_bytes())
    fields["lens"]["travel"]["open"] = "wide"
    (path := tmp_path / "take.json").write_text(json.dumps(fields))
    with pytest.raises(FormatError, match=r"at lens\.travel\.open"):
        Take.load(path)
