import struct
from dataclasses import replace

import pytest

from capture_app.acquisition.rig import RigDevices, open_rig
from capture_app.analysis.recording_index import RecordingIndex
from capture_app.calibration.hot_pixels import measure_hot_pixels
from capture_app.calibration.iris import measure_iris
from capture_app.reconstruction.offline import reconstruct
from capture_app.schema.calibration import HotPixels, IrisCalibration
from capture_app.schema.schedule import Schedule
from capture_app.schema.settings import RigConfig
from capture_app.storage.calibrations import hot_pixels_path, iris_calibration_path
from capture_app.storage.source import Source
from drivers.cameras.base import CameraSettings
from drivers.clock import VirtualClock
from drivers.errors import UserError
from drivers.formats.events import Size
from drivers.formats.header import evt3_header
from drivers.formats.roi import Roi
from drivers.lenses.base import IrisTravel
from drivers.sim.motor import Motor
from drivers.sim.optics import Optics
from drivers.sim.rig import SimulatedRig, Simulation
from drivers.sim.sensor import SensorModel
from tests.bench import Bench

SMALL = Simulation(width=96, height=64)
QUICK = Schedule(period=0.8)


def bare_rig(simulation=SMALL, **parts):
    rig = SimulatedRig(simulation, VirtualClock(), **parts)
    return RigDevices(rig.camera, rig.lens, rig.clock), rig.motor


@pytest.mark.parametrize(
    ("truth", "motor", "optics"),
    [
        pytest.param(IrisTravel(656, 640, 0), {}, Optics(), id="usual"),
        pytest.param(IrisTravel(0, 40, 656), {"delay": 0.04}, Optics(), id="reversed and slow to start"),
        pytest.param(IrisTravel(3200, 2300, 500), {"overtravel": 400}, Optics(), id="dead travel at both ends"),
        pytest.param(IrisTravel(100, 400, 1500), {}, Optics(light=0.4, exponent=1.2), id="dim, another curve"),
    ],
)
def test_calibrate_iris_recovers_the_truth(truth, motor, optics):
    rig, motor = bare_rig(motor=Motor(truth, **motor), optics=optics)
    found, span = measure_iris(rig, print), abs(truth.open - truth.first_light)
    assert found.dark and found.travel.calibrated
    assert found.travel.first_light == pytest.approx(truth.first_light, abs=0.015 * span)
    assert found.travel.open == pytest.approx(truth.open, abs=0.05 * span)
    assert truth.aperture(found.travel.closed) == 0 and abs(found.travel.closed - truth.first_light) < 0.04 * span
    assert found.delay == pytest.approx(motor.delay, abs=0.01)
    assert found.ramps == pytest.approx({v: span / 4 / (1350 * v) for v in (1, 0.5, 0.25)}, rel=0.1)
    assert motor.aperture(rig.clock.now()) == pytest.approx(0.25, abs=0.02)


def test_calibrate_iris_notices_a_leak_and_a_lens_cap():
    assert not measure_iris(bare_rig(motor=Motor(), optics=Optics(leak=0.05))[0], print).dark
    with pytest.raises(UserError, match="cap off"):
        measure_iris(bare_rig(replace(SMALL, scene="dark"))[0], print)


def test_hot_pixels_are_found_and_go_quiet():
    rig, motor = bare_rig(sensor=SensorModel(hot_share=0.001))
    hot = measure_hot_pixels(rig, print)
    assert {y * SMALL.width + x for x, y in hot.pixels} == set(rig.camera._sensor._hot)
    assert motor.aperture(rig.clock.now()) == 0.25


def test_what_was_measured_is_used_from_then_on():
    choice = RigConfig("sim", simulation=SMALL)
    with open_rig(choice) as rig:
        travel, made = IrisTravel(650, 600, 10, calibrated=True), "2026-01-01T00:00:00Z"
        IrisCalibration(made=made, travel=travel, dark=True, delay=0, ramps={}).save(
            iris_calibration_path(rig.lens.info)
        )
        HotPixels(made=made, pixels=[(3, 4)], found=1).save(hot_pixels_path(rig.camera.info))
    with open_rig(choice) as rig:
        rig.camera.read(0)
        assert rig.lens.info.travel == travel and rig.camera.info.settings.masked == ((3, 4),)


def test_a_take_says_that_its_iris_is_uncalibrated_and_its_lens_hot(tmp_path):
    with Bench(QUICK) as bench:
        bench.rig.lens.info = replace(bench.rig.lens.info, travel=IrisTravel(656, 656, 0))
        bench.rig.controller.kelvin = 273 + 65
        take = bench.record(tmp_path, 7)
        assert "65 °C" in bench.engine.status().warnings[-1]
    assert take.verdict.good and take.verdict.warnings == ["The iris is uncalibrated.", "The lens was above 60 °C."]


@pytest.mark.parametrize(("trail_ms", "good"), [(0, False), (100, True)])
def test_a_saturated_opening_spoils_the_take_unless_trail_thins_it(tmp_path, trail_ms, good):
    with Bench(QUICK, sensor=SensorModel(readout_hz=60), settings=CameraSettings(trail_ms=trail_ms)) as bench:
        verdict = bench.record(tmp_path, 1).verdict
    assert verdict.good == good and ("saturated" in str(verdict)) != good


def test_a_bias_change_is_journalled(tmp_path):
    with Bench(QUICK) as bench:
        bench.engine.record(tmp_path, 2)
        bench.run(1)
        bench.engine.configure_camera(CameraSettings({"bias_diff_on": 30}))
        source = Source(bench.finish_take().folder)
    assert [entry.details["biases"] for entry in source.journal if entry.kind == "camera"] == [{"bias_diff_on": 30}]


def test_a_take_records_settings_that_were_still_on_their_way(tmp_path):
    with Bench(QUICK) as bench:
        bench.engine.configure_camera(CameraSettings(masked=((3, 4),)))
        take = Source(bench.record(tmp_path, 1).folder).take
    assert take.camera.settings.masked == ((3, 4),) and not take.verdict.warnings


def test_a_region_reconstructs_at_its_own_size(tmp_path, model):
    with Bench(QUICK, settings=CameraSettings(roi=Roi(100, 40, 50, 44))) as bench:
        take = bench.record(tmp_path, 1)
    source = Source(take.folder / "events.raw")
    assert take.verdict.good and source.size == (50, 44) and RecordingIndex(source).run().report()["width"] == 160
    assert reconstruct(source, tmp_path / "out", model) > 20


@pytest.mark.parametrize(
    ("counted", "expected"), [((1, 1), (0, 0)), ((70_001, 1), (70_000, 0)), ((5001, 5001), (0, 5000))]
)
def test_the_sensors_counters_tell_where_events_were_lost(tmp_path, counted, expected):
    words = [0x8000, 0x0000]
    for counts in ((9000, 8000), counted):  # The first interval began before the file did.
        words.append(0x2000)
        for kind, count in zip((0xE014, 0xE016), counts, strict=True):
            words += [kind, 0xF000 | count & 0xFFF, 0xF000 | count >> 12, 0x7000]
    (path := tmp_path / "a.raw").write_bytes(evt3_header(Size(64, 64)) + struct.pack(f"<{len(words)}H", *words))
    index = RecordingIndex(Source(path)).run()
    assert (index.dropped_by_sensor, index.lost_after_sensor) == expected
