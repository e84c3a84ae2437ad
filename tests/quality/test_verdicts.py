import numpy as np
import pytest

from capture_app.schema.schedule import Schedule
from capture_app.storage.source import Source
from drivers.sim.sensor import SensorModel
from tests.bench import Bench

QUICK = Schedule(period=0.9)


def lose_data(bench):
    bench.rig.camera.read(0.1), bench.rig.camera.read(0.1)


def slip_the_iris(bench):
    bench.rig.motor.aperture = lambda t: 0.25


@pytest.mark.parametrize(
    ("rig", "strike", "reason"),
    [
        ({}, lose_data, "Data is missing"),
        ({"sensor": SensorModel(readout_hz=60)}, None, "saturated"),
        ({}, slip_the_iris, "never came"),
        ({"light": 0.03}, None, "stayed dark"),
        ({"flicker": 0.9, "sensor": SensorModel(readout_hz=3000)}, None, "flickers"),
        ({}, lambda bench: setattr(bench.rig.camera, "plugged_in", False), "disconnected"),
    ],
)
def test_each_fault_gives_its_own_reason_and_no_other(tmp_path, rig, strike, reason):
    with Bench(QUICK, **rig) as bench:
        bench.engine.record(tmp_path, 3)
        bench.run(1.8)
        if strike:
            strike(bench)
        verdict = Source(bench.finish_take().folder).take.verdict
    assert not verdict.good and len(verdict.faults) == 1 and reason in verdict.faults[0], verdict.faults


@pytest.mark.parametrize("seed", range(20))
def test_a_clean_take_raises_no_alarm(tmp_path, seed):
    rng = np.random.default_rng(seed)
    schedule = Schedule(rng.uniform(0.25, 0.5), rng.uniform(0.6, 1), rng.uniform(1, 1.5), rng.choice([0, 0.05]))
    with Bench(
        schedule, seed=seed, light=2 ** rng.uniform(-0.5, 3), pace=rng.uniform(0, 8), width=96, height=64
    ) as bench:
        take = bench.record(tmp_path, 2)
    assert str(take.verdict) == "Good." and len(take.verdict.openings) == 3
    assert len(list((take.folder / "thumbnails").iterdir())) == 3


@pytest.mark.parametrize("mains_hz", [50, 60])
def test_flicker_that_can_be_filtered_is_only_a_warning(tmp_path, mains_hz):
    with Bench(QUICK, flicker=0.35, mains_hz=mains_hz, width=96, height=64) as bench:
        verdict = bench.record(tmp_path, 2).verdict
    assert verdict.good and "flickers" in str(verdict)
