"""Settings and masks belong to one camera, and to its whole sensor."""

from contextlib import closing
from dataclasses import replace

import pytest

from capture_app.calibration.bring_up import calibrate
from capture_app.capture.rig import RigChoice, open_rig
from capture_app.cli.rig_options import RigOptions
from capture_app.preview.desk import Desk
from capture_app.settings import Settings, load_settings, settings_path
from drivers.cameras.base import CameraSettings
from drivers.events.roi import Roi
from drivers.sim.rig import Simulation
from tests.bench import FORMAT_1, until
from tests.screen import trigger

SMALL = Simulation(width=96, height=64)
TRIED = CameraSettings(CameraSettings().biases | {"bias_diff_on": 40}, trail_ms=10, roi=Roi(8, 8, 48, 32))


def opened(desk):
    until(lambda: desk.link.status or desk.link.lost)
    assert not desk.link.fault
    return desk.link.status.camera.settings


def at_next_start(**options):
    with open_rig(RigOptions(**options).choice(load_settings()[0].remembered_rig)) as rig:
        return rig.camera.info.settings


def test_what_was_tried_on_the_simulator_stays_with_it(tmp_path, hal):
    hal()
    settings = Settings(recordings=tmp_path)
    with closing(Desk(settings, RigChoice("sim", simulation=SMALL), "compact")) as desk:
        desk.show_rig()
        opened(desk)
        desk.configure_camera(TRIED)
        assert opened(desk) == TRIED
        desk.show_rig(replace(desk.choice, camera="metavision", lens="sim"))
        assert opened(desk) == CameraSettings()
    settings.save(settings_path())
    assert at_next_start() == CameraSettings()
    assert at_next_start(camera="sim") == TRIED
    assert at_next_start(camera="sim", trail_ms=0) == replace(TRIED, trail_ms=0)


def test_the_command_lines_settings_are_for_the_first_camera_and_are_not_stored(tmp_path):
    settings, first = Settings(recordings=tmp_path), RigChoice("sim", settings=TRIED, simulation=SMALL)
    with closing(Desk(settings, first, "compact")) as desk:
        desk.show_rig()
        assert opened(desk) == TRIED
        desk.show_rig(replace(first, simulation=replace(SMALL, seed=1)))  # Another serial.
        assert opened(desk) == CameraSettings()
        desk.show_rig(first)
        assert opened(desk) == TRIED
    assert not settings.rig.by_camera and not settings.unassigned_camera_settings


def test_settings_of_format_1_reach_a_camera_only_when_the_user_says_so(open_window, wait, tmp_path):
    settings_path().parent.mkdir(parents=True, exist_ok=True)
    settings_path().write_bytes((FORMAT_1 / "settings-changed.json").read_bytes())
    settings, notice = load_settings()
    assert "Rig menu" in notice and at_next_start(camera="sim") == CameraSettings()
    settings.recordings, settings.shot_list = tmp_path, None
    with open_window(settings=settings) as window:
        wait(lambda: window.desk.link.status)
        trigger(window, "Give this camera")
        wait(lambda: window.desk.link.status)
        assert opened(window.desk) == replace(settings.unassigned_camera_settings, masked=())


@pytest.mark.parametrize("remembered", [False, True])
def test_hot_pixels_are_found_on_the_whole_sensor_even_with_a_region(remembered):
    def mask_after(choice):
        calibrate("hot-pixels", choice, lambda _: None)
        with open_rig(whole) as rig:
            rig.camera.read(0)
            return set(rig.camera.info.settings.masked)

    whole, region = RigChoice("sim", simulation=Simulation("white", 160, 96)), CameraSettings(roi=Roi(0, 0, 32, 32))
    choice = replace(whole, by_camera={"SIM00000 160x96": region}) if remembered else replace(whole, settings=region)
    assert any(x >= 32 or y >= 32 for x, y in mask_after(choice))
