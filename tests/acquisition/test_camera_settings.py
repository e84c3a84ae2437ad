"""Settings and masks belong to one camera, and to its whole sensor."""

from contextlib import closing
from dataclasses import replace

import pytest

from capture_app.acquisition.rig import open_rig
from capture_app.calibration.run import calibrate
from capture_app.core.capture_core import CaptureCore
from capture_app.core.rig_options import RigOptions
from capture_app.schema.settings import RigConfig, Settings
from capture_app.storage.settings import load_settings, settings_path
from drivers.cameras.base import CameraSettings
from drivers.formats.roi import Roi
from drivers.sim.rig import Simulation
from tests.bench import FORMAT_1, until
from tests.screen import trigger

SMALL = Simulation(width=96, height=64)
TRIED = CameraSettings(CameraSettings().biases | {"bias_diff_on": 40}, trail_ms=10, roi=Roi(8, 8, 48, 32))


def opened(core):
    until(lambda: core.link.status or core.link.lost)
    assert not core.link.fault
    return core.link.status.camera.settings


def at_next_start(**options):
    with open_rig(RigOptions(**options).choice(load_settings()[0].remembered_rig)) as rig:
        return rig.camera.info.settings


def test_what_was_tried_on_the_simulator_stays_with_it(tmp_path, hal):
    hal()
    settings = Settings(recordings=tmp_path)
    with closing(CaptureCore(settings, RigConfig("sim", simulation=SMALL), "compact")) as core:
        core.show_rig()
        opened(core)
        core.configure_camera(TRIED)
        assert opened(core) == TRIED
        core.show_rig(replace(core.choice, camera="metavision", lens="sim"))
        assert opened(core) == CameraSettings()
    settings.save(settings_path())
    assert at_next_start(lens="sim") == CameraSettings()
    assert at_next_start(camera="sim") == TRIED
    assert at_next_start(camera="sim", trail_ms=0) == replace(TRIED, trail_ms=0)


def test_the_command_lines_settings_are_for_the_first_camera_and_are_not_stored(tmp_path):
    settings, first = Settings(recordings=tmp_path), RigConfig("sim", settings=TRIED, simulation=SMALL)
    with closing(CaptureCore(settings, first, "compact")) as core:
        core.show_rig()
        assert opened(core) == TRIED
        core.show_rig(replace(first, simulation=replace(SMALL, seed=1)))  # Another serial.
        assert opened(core) == CameraSettings()
        core.show_rig(first)
        assert opened(core) == TRIED
    assert not settings.rig.by_camera and not settings.unassigned_camera_settings


def test_settings_of_format_1_reach_a_camera_only_when_the_user_says_so(open_window, wait, tmp_path):
    settings_path().parent.mkdir(parents=True, exist_ok=True)
    settings_path().write_bytes((FORMAT_1 / "settings-changed.json").read_bytes())
    settings, notice = load_settings()
    assert "Rig menu" in notice and at_next_start(camera="sim") == CameraSettings()
    settings.recordings, settings.shot_list = tmp_path, None
    with open_window(settings=settings) as window:
        wait(lambda: window.core.link.status)
        trigger(window, "Give this camera")
        wait(lambda: window.core.link.status)
        assert opened(window.core) == replace(settings.unassigned_camera_settings, masked=())


@pytest.mark.parametrize("remembered", [False, True])
def test_hot_pixels_are_found_on_the_whole_sensor_even_with_a_region(remembered):
    def mask_after(choice):
        calibrate("hot-pixels", choice, lambda _: None)
        with open_rig(whole) as rig:
            rig.camera.read(0)
            return set(rig.camera.info.settings.masked)

    whole, region = RigConfig("sim", simulation=Simulation("white", 160, 96)), CameraSettings(roi=Roi(0, 0, 32, 32))
    choice = replace(whole, by_camera={"SIM00000 160x96": region}) if remembered else replace(whole, settings=region)
    assert any(x >= 32 or y >= 32 for x, y in mask_after(choice))
