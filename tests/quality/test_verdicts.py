from datetime import timedelta

import numpy as np
import pytest

from capture_app.schema.calibration import FocusResult
from capture_app.schema.schedule import Schedule
from capture_app.storage.calibrations import autofocus_sharpness, focus_path
from capture_app.storage.source import Source
from capture_app.tuning.autofocus import Autofocus
from drivers.cameras.base import CameraSettings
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


def test_a_take_is_held_against_what_autofocus_has_just_measured(tmp_path):
    with Bench(QUICK, watched=True, pace=0) as bench:
        bench.run_controller(Autofocus(bench.send))
        assert str(bench.record(tmp_path, 1).verdict) == "Good."
    with Bench(QUICK, focus=0) as bench:
        verdict = bench.record(tmp_path, 1).verdict
        assert not verdict.good and len(verdict.faults) == 1 and "out of focus" in verdict.faults[0]
        result = FocusResult.load(path := focus_path(bench.rig.camera.info, bench.rig.lens.info))
        for other in ({"made": result.made - timedelta(days=1)}, {"roi": "0,0,32,32"}, {"zoom": -1}):
            result.model_copy(update=other).save(path)
            assert autofocus_sharpness(bench.rig.camera.info, bench.rig.lens.info) is None


def test_a_trigger_input_without_an_edge_is_a_fault(tmp_path):
    with Bench(QUICK, settings=CameraSettings(trigger=True), width=96, height=64) as bench:
        verdict = bench.record(tmp_path, 1).verdict
    assert not verdict.good and len(verdict.faults) == 1 and "no edge came" in verdict.faults[0]


@pytest.mark.parametrize(("until_good", "words"), [(False, "1 of the 8 cycles"), (True, "1 of the 8 good cycles")])
def test_a_take_with_fewer_cycles_than_were_asked_for_says_so(tmp_path, until_good, words):
    with Bench(QUICK, width=96, height=64) as bench:
        bench.engine.record(tmp_path, 8, until_good=until_good)
        bench.run(until=lambda: bench.engine.status().takes[-1].cycles == 1)
        bench.engine.stop()
        assert words in str(bench.finish_take().verdict)
