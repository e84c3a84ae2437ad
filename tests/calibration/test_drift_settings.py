import shutil
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from capture_app.schema.drift import DriftCalibration, DriftConditions, best_fit
from capture_app.schema.schedule import Schedule
from capture_app.storage.calibrations import drift_calibration_path, drift_calibrations
from capture_app.storage.source import Source
from drivers.sim.rig import SimulatedRig, Simulation
from tests.bench import FORMAT_1, Bench

SMALL = {"width": 64, "height": 48}
RIG = SimulatedRig(Simulation(**SMALL))
CAMERA, LENS = RIG.camera.info, RIG.lens.info


def made_at(aperture, speed=1.0, slope=0.0):
    conditions = DriftConditions.of(CAMERA, LENS, aperture, speed)
    matrix = [[-slope, slope]] * 2
    return DriftCalibration(made=datetime.now(UTC), **SMALL, openings=8, conditions=conditions, matrix=matrix)


def test_each_setting_keeps_its_own_beside_the_one_of_the_first_release():
    for calibration in (made_at(0.25), made_at(0.5), latest := made_at(0.25, slope=0.1)):
        calibration.save(drift_calibration_path(CAMERA, LENS, calibration.conditions))
    shutil.copy(FORMAT_1 / "take/drift.json", drift_calibration_path(CAMERA, LENS, None))
    stored = drift_calibrations(CAMERA, LENS)
    assert len(stored) == 3 and best_fit(stored, latest.conditions) == latest
    assert best_fit(stored, made_at(0.4).conditions).conditions.aperture == 0.5
    assert not drift_calibrations(replace(CAMERA, serial="other"), LENS)


def test_a_bias_of_zero_is_no_other_setting():
    tuned = replace(CAMERA, settings=replace(CAMERA.settings, biases={"bias_diff_on": 0}))
    assert not made_at(0.25).mismatches(DriftConditions.of(tuned, LENS, 0.25, 1.0))


def test_a_take_follows_a_change_of_setting(tmp_path):
    stored = [made_at(0.5, slope=0.2), made_at(0.25, slope=0.1), made_at(1.0)]
    with Bench(Schedule(period=0.9), stored, **SMALL) as bench:
        bench.engine.record(tmp_path, 2)
        bench.run(1.0)
        bench.engine.set_schedule(Schedule(0.5, period=1.2))
        take = bench.finish_take()
    source = Source(take.folder)
    assert str(take.verdict) == "Good." and source.calibrations == [stored[1], stored[0]]
    ends = [entry.t_us for entry in source.journal if entry.kind == "open"]
    assert [source.drift(t_us).max() for t_us in ends] == pytest.approx([0.1, 0.2, 0.2])
