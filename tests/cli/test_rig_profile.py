"""The window, the commands and the API start from one rig profile."""

import json
from contextlib import closing
from dataclasses import replace

import pytest
from typer.testing import CliRunner

from capture_app import api
from capture_app.cli import app
from capture_app.core.capture_core import CaptureCore
from capture_app.core.rig_options import RigOptions
from capture_app.schema.settings import RigConfig, Settings
from capture_app.storage.settings import load_profile, load_settings, save_settings, settings_path
from drivers.cameras.base import CameraSettings
from drivers.errors import UserError
from drivers.formats.roi import Roi
from drivers.sim.rig import Simulation
from tests.bench import until

SMALL = ("--camera", "sim", "--size", "96x64")
GRBL = ("--lens", "grbl", "--port", "COM7", "--travel", "-12.5")
TUNED = CameraSettings(CameraSettings().biases | {"bias_diff_on": 40}, roi=Roi(8, 8, 48, 32))


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def test_a_command_and_the_api_record_with_what_the_window_was_told(tmp_path):
    settings, choice = Settings(recordings=tmp_path), RigConfig("sim", simulation=Simulation("dark", 96, 64))
    with closing(CaptureCore(settings, choice, "compact")) as core:
        core.show_rig(choice)
        until(lambda: core.link.status)
        core.configure_camera(TUNED)
    save_settings(settings, Settings())

    def region(folder):
        take = json.loads((folder / "take.json").read_text())
        assert take["simulation"]["scene"] == "demo"
        return take["camera"]["settings"]["biases"]["bias_diff_on"], take["camera"]["settings"]["roi"]

    for name, options, expected in (("a", [], (40, vars(TUNED.roi))), ("b", ["--no-profile"], (0, None))):
        result = run("record", *SMALL, "--out", tmp_path / name, "--cycles", 1, "--period", 0.5, *options)
        assert region(next((tmp_path / name).glob("*/take.json")).parent) == expected
        assert ("bias_diff_on 40" in result.stderr) == (not options)
    with api.connect(camera="sim", size="96x64", roi="full") as rig:
        assert region(rig.record(tmp_path, 1, period=0.5).path) == (40, None)


def test_options_go_on_top_of_the_stored_devices():
    assert "--lens grbl --port COM7 --travel -12.5" in run("rig", "set", *GRBL).stdout
    run("rig", "set", "--camera-serial", "00050000")
    assert json.loads(run("rig", "show", "--json").stdout)["port"] == load_settings()[0].remembered_rig.port == "COM7"
    choice = RigOptions(camera="neuromorphic", port="COM8").over_profile()
    assert (choice.lens, choice.port, choice.travel, choice.camera_serial) == ("grbl", "COM8", -12.5, "00050000")
    assert RigOptions(camera="sim").over_profile().lens is None
    run("rig", "reset")
    assert load_profile() == RigConfig()


def test_camera_settings_are_stored_for_the_camera_that_opens(hal):
    hal()
    run("rig", "set", "--roi", "8,8,48,32")
    run("rig", "set", "--trigger")
    assert list(load_profile().by_camera.values()) == [CameraSettings(roi=TUNED.roi, trigger=True)]
    assert load_profile().settings == CameraSettings()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--lens", "grbl"], "needs --port"),
        (["--camera", "sim"], "not stored"),
        ([*SMALL, "--roi", "0,0,640,360"], "96"),
        ([], "Give the options"),
    ],
)
def test_what_could_not_work_is_not_stored(options, cause):
    with pytest.raises(UserError, match=cause):
        run("rig", "set", *options)
    assert not settings_path().exists()


def test_an_open_window_and_its_simulator_keep_the_profile(tmp_path):
    settings = Settings(recordings=tmp_path, rig=RigConfig("neuromorphic", "manual"))
    settings.save(settings_path())
    saved = settings.model_copy(deep=True)
    run("rig", "set", *GRBL)
    with closing(CaptureCore(settings, settings.rig, "compact")) as core:
        core.show_rig(replace(core.choice, camera="sim", lens=None, simulation=Simulation("dark", 32, 32)))
    save_settings(settings, saved)
    assert load_profile() == RigConfig("neuromorphic", "grbl", port="COM7", travel=-12.5)


def test_a_damaged_profile_is_not_taken_for_the_defaults():
    settings_path().parent.mkdir(parents=True)
    settings_path().write_text("{oops")
    with pytest.raises(UserError, match="--no-profile"):
        RigOptions(camera="sim").over_profile()
    assert RigOptions(profile=False).over_profile() == RigConfig() and settings_path().read_text() == "{oops"


@pytest.mark.parametrize("option", [("--hottest-lens", "inf"), ("--travel", "-inf")])
def test_a_number_that_is_not_finite_is_refused(option):
    with pytest.raises(UserError, match=f"{option[0]} must be a finite number"):
        run("rig", "set", *option)
    assert not settings_path().exists()


@pytest.mark.parametrize("rig", [RigConfig(hottest_lens=float("nan")), RigConfig(port="\udcff")])
def test_what_could_not_be_read_again_is_not_stored(rig):
    Settings(cycles=7).save(settings_path())
    with pytest.raises(UserError, match="is left as it was"):
        Settings(rig=rig).save(settings_path())
    assert Settings.load(settings_path()).cycles == 7


@pytest.mark.parametrize("command", [("reset",), ("set", "--no-profile", "--lens", "manual")])
@pytest.mark.parametrize(("text", "cycles"), [('{"cycles": 7, "rig": {"hottest_lens": null}}', 7), ("[{", 0)])
def test_an_unreadable_profile_can_be_replaced_and_is_kept(command, text, cycles):
    settings_path().parent.mkdir()
    settings_path().write_text(text)
    assert "It is kept as" in run("rig", *command).stderr
    assert Settings.load(settings_path()).cycles == cycles and load_profile().hottest_lens == 60
    assert [path.read_text() for path in settings_path().parent.glob("settings-unreadable-*")] == [text]
