import json
from dataclasses import asdict, dataclass, replace
from functools import reduce
from operator import getitem

import numpy as np
import pytest

from capture_app.schema.calibration import IrisCalibration
from capture_app.schema.take import Take
from drivers.errors import FormatError
from drivers.formats.roi import Roi
from drivers.lenses.base import IrisTravel
from tests.bench import FORMAT_1

KEYS = {
    "camera": "backend model serial width height settings bias_ranges filters usb3",
    "camera.settings": "biases masked trail_ms roi trigger",
    "camera.settings.roi": "x y width height",
    "lens": "backend model serial travel iris_range min_speed max_speed axes backlash",
    "lens.travel": "closed first_light open calibrated overhead",
    "lens.axes.focus": "lowest highest position",
    "simulation": "scene width height light pace flicker mains_hz room focus uncalibrated seed start_us",
}


@pytest.mark.parametrize("place", KEYS)
def test_the_stored_keys_change_only_with_the_format(place, tmp_path):
    """Users' files have them. Another one needs a migration of each format that stores it."""
    take = Take.load(FORMAT_1 / "take/take.json")
    take.camera = replace(take.camera, settings=replace(take.camera.settings, roi=Roi(0, 0, 32, 32)))
    record = reduce(getitem, place.split("."), fields := take.model_dump(mode="json"))
    assert set(record) == set(KEYS[place].split())
    record["unknown"] = 1
    (path := tmp_path / "take.json").write_text(json.dumps(fields))
    with pytest.raises(FormatError, match=rf"at {place}\.unknown"):
        Take.load(path)


def test_numpys_numbers_are_stored_as_plain_ones(tmp_path):
    take = Take.load(FORMAT_1 / "take/take.json")
    settings = replace(take.camera.settings, biases={"bias_fo": np.int64(5)}, roi=Roi(*np.arange(32, 36)))
    take.camera, take.simulation = replace(take.camera, settings=settings), replace(take.simulation, pace=np.float32(2))
    take.save(tmp_path / "take.json")
    assert Take.load(tmp_path / "take.json") == take


@pytest.mark.parametrize("name", ["camera", "lens", "simulation"])
def test_every_field_of_a_driver_is_stored(name):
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
