import shutil
from tempfile import mkdtemp

import pytest

from capture_app.schema.drift import DriftCalibration
from capture_app.schema.schedule import Schedule
from tests.bench import FORMAT_2, Bench
from tests.storage.outputs import damage_cycle


@pytest.fixture(scope="session")
def originals(tmp_path_factory):
    """Small takes by name, which tests must not change. `flawed` is `long` with its middle cycle damaged."""
    parent, takes = tmp_path_factory.mktemp("originals"), {}
    for name, cycles, period in (("short", 1, 0.7), ("long", 3, 0.8)):
        with Bench(Schedule(period=period), width=64, height=48) as bench:
            takes[name] = bench.record(parent, cycles, scene=name).folder
    takes["flawed"] = damage_cycle(shutil.copytree(takes["long"], parent / "flawed"), 1)
    return takes


@pytest.fixture
def takes(originals, tmp_path):
    for name, original in (("a", "long"), ("b", "short")):
        shutil.copytree(originals[original], tmp_path / "takes" / name)
    return tmp_path / "takes"


@pytest.fixture(scope="session")
def recordings(tmp_path_factory):
    """Five different calibrated takes of two cycles, as small as can be. Tests must not change them."""
    parent, drift = tmp_path_factory.mktemp("recordings"), DriftCalibration.load(FORMAT_2 / "drift.json")
    for seed in range(5):
        with Bench(Schedule(period=0.7), [drift], width=40, height=32, seed=seed) as bench:
            bench.record(parent, 2, scene="original", choice="keep")
    return sorted(parent.iterdir())


@pytest.fixture
def trash(tmp_path, monkeypatch):
    (folder := tmp_path / "trash").mkdir()
    monkeypatch.setattr("capture_app.core.trash._WINDOWS", False, raising=False)
    monkeypatch.setattr("capture_app.core.trash.send2trash", lambda take: take.rename(mkdtemp(dir=folder) + "/take"))
    return folder
