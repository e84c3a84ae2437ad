import shutil

import pytest

from capture_app.schema.schedule import Schedule
from tests.bench import Bench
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
