import ast
import json
import sys
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import neuromorphic_drivers as nd
import numpy as np
import psutil
import pytest

from capture_app.acquisition.rig import attached_or_simulated, open_rig
from capture_app.schema.settings import RigConfig
from drivers import usb
from drivers.cameras import metavision
from drivers.cameras.base import BIAS_RANGES, CameraSettings, NoCamera
from drivers.cameras.metavision import MetavisionCamera
from drivers.cameras.neuromorphic import NeuromorphicCamera
from drivers.cameras.settings_files import load_settings, save_settings
from drivers.clock import VirtualClock
from drivers.errors import DeviceError, FormatError, UserError
from drivers.formats.evt3 import Evt3Decoder
from drivers.formats.roi import Roi
from drivers.sim.rig import SimulatedRig, Simulation
from tests.bench import SIZE, read_events
from tests.stand_ins import neuromorphic

DEFAULT = CameraSettings()
TUNED = replace(DEFAULT, biases=DEFAULT.biases | {"bias_diff_on": 34, "bias_fo": -10}, masked=((5, 7),))


@pytest.fixture
def stream(take):
    return (take / "events.raw").read_bytes().split(b"% end\n", 1)[1]


@pytest.fixture
def evk4(stream, monkeypatch):
    """Holds the stand-in for neuromorphic-drivers' device, once it has been opened."""
    opened = SimpleNamespace(device=None)

    def open_device(configuration, serial, raw, iterator_timeout):
        assert raw and iterator_timeout
        opened.device = neuromorphic.Device(stream, configuration)
        return opened.device

    monkeypatch.setattr(nd, "open", open_device)
    monkeypatch.setattr(usb, "attached", lambda _: [object()])
    return opened


@pytest.fixture(params=["sim", "metavision 5", "metavision 4", "neuromorphic"])
def open_camera(request, hal, evk4):
    with ExitStack() as cameras:

        def opener(settings=DEFAULT, flaky=False):
            if request.param == "sim":
                camera = SimulatedRig(Simulation(**SIZE._asdict()), VirtualClock(), settings).camera
                camera.plugged_in = not flaky
            elif request.param == "neuromorphic":
                camera = NeuromorphicCamera(None, settings)
                evk4.device.unplug_after = 100_000 if flaky else float("inf")
            else:
                hal(version=int(request.param[-1]), **{"unplug_after": 100_000} if flaky else {})
                camera = MetavisionCamera(sys.executable, None, settings)
            return cameras.enter_context(closing(camera))

        yield opener


def read_until(camera, done):
    data = bytearray()
    while not done(data):
        data += camera.read(0.05)
    return bytes(data)


class TestEveryCamera:
    def test_it_streams_unbroken_evt3(self, open_camera):
        camera = open_camera()
        data = read_until(camera, lambda data: len(data) > 200_000) + camera.finish()
        packet = Evt3Decoder(camera.info.size).feed(data, last=True)
        assert len(packet.events) > 1000 and packet.time_jumps == packet.out_of_range == camera.overflows == 0

    def test_it_opens_with_no_filter_and_the_settings_asked_for(self, open_camera):
        settings = replace(TUNED, roi=Roi(8, 16, 64, 32), trigger=True)
        info = open_camera(settings).info
        assert info.settings == settings and info.bias_ranges == BIAS_RANGES and info.usb3
        assert {"rate_control", "anti_flicker"} <= set(info.filters) and not any(info.filters.values())

    def test_settings_change_in_mid_stream(self, open_camera):
        camera = open_camera()
        camera.configure(TUNED)
        read_until(camera, lambda _: camera.info.settings == TUNED and camera.temperature is not None)
        assert 30 < camera.temperature < 50

    @pytest.mark.parametrize(
        ("change", "message"),
        [
            ({"biases": {"bias_diff_on": 141}}, "from -85 to 140"),
            ({"masked": ((5000, 0),)}, "outside"),
            ({"roi": Roi(0, 0, 2000, 40)}, "must lie on"),
        ],
    )
    def test_impossible_settings_are_refused(self, open_camera, change, message):
        with pytest.raises(UserError, match=message):
            open_camera(replace(DEFAULT, **change))

    def test_an_unplug_is_named_again_and_again(self, open_camera):
        camera = open_camera(flaky=True)
        for _ in range(2):
            with pytest.raises(DeviceError, match="disconnected"):
                read_until(camera, lambda _: False)
        camera.finish()
        camera.close()


class TestMetavision:
    def test_every_byte_arrives_across_spool_files_and_a_backlog(self, hal, stream, tmp_path):
        (long := tmp_path / "long.raw").write_bytes(b"% end\n" + stream * (40_000_000 // len(stream)))
        hal(file=str(long), rate=1e12)
        with closing(MetavisionCamera(sys.executable, None, DEFAULT)) as camera:
            data = read_until(camera, len) + camera.finish()
        assert data == long.read_bytes()[6:] and hal.report()["queued_at_stop"] == 0
        assert not psutil.pid_exists(hal.report()["pid"])

    def test_filters_and_masks_are_cleared_and_clamped_biases_read_back(self, hal):
        hal(speed="480")
        settings = replace(TUNED, biases={"bias_diff_on": 140}, trail_ms=30)
        with closing(MetavisionCamera(sys.executable, "00050000", settings)) as camera:
            assert camera.info.settings.biases["bias_diff_on"] == 130 and not camera.info.usb3
        registers = hal.report()["registers"]
        assert not registers["erc"] and not registers["afk"]
        assert (registers["trail"], registers["trail.type"], registers["trail.threshold"]) == (True, "trail", 30_000)
        assert [mask for mask in hal.report()["masks"] if mask[2]] == [[5, 7, True]]

    def test_a_full_disk_is_noticed(self, hal):
        hal(disk_full_after=300_000)
        camera = MetavisionCamera(sys.executable, None, DEFAULT)
        with closing(camera), pytest.raises(DeviceError, match="is full"):
            read_until(camera, lambda _: False)

    def test_a_crash_of_the_child_is_noticed(self, hal):
        hal()
        with closing(MetavisionCamera(sys.executable, None, DEFAULT)) as camera:
            camera._child.kill()
            with pytest.raises(DeviceError, match="ended unexpectedly"):
                read_until(camera, lambda _: False)

    def test_only_the_window_falls_back_to_the_simulator(self, hal, monkeypatch):
        monkeypatch.setattr(usb, "attached", lambda _: [])
        hal(absent=True)
        with pytest.raises(NoCamera), open_rig(RigConfig()):
            pass
        assert attached_or_simulated(RigConfig()).camera == "sim"
        hal()
        with open_rig(attached_or_simulated(RigConfig(lens="manual"))) as rig:
            assert rig.camera.info.backend == "metavision"
        with pytest.raises(DeviceError, match="It found 00050000"), open_rig(RigConfig(camera_serial="1")):
            pass

    def test_the_child_needs_only_the_standard_library(self):
        source = Path(metavision.metavision_child.__file__).read_text()
        tree = ast.parse(source, feature_version=(3, 8))
        names = {alias.name for node in ast.walk(tree) if isinstance(node, ast.Import) for alias in node.names}
        names |= {node.module for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)}
        assert names - sys.stdlib_module_names == {"metavision_hal"}


class TestNeuromorphic:
    def test_discovery_waits_for_the_usb_id(self, evk4, monkeypatch):
        monkeypatch.setattr(usb, "attached", lambda _: [])
        with pytest.raises(NoCamera):
            NeuromorphicCamera(None, DEFAULT)
        assert evk4.device is None

    def test_an_overflow_is_counted_and_invents_no_event(self, evk4, take):
        camera = NeuromorphicCamera(None, DEFAULT)
        evk4.device.lose = {50_002: 80_000}
        packet = Evt3Decoder(SIZE).feed(camera.finish(), last=True)
        true = set(zip(*read_events(take / "events.raw").columns, strict=True))
        assert camera.overflows == packet.time_jumps == 1 and set(zip(*packet.events.columns, strict=True)) < true

    def test_mask_rows_count_from_the_bottom(self, evk4):
        NeuromorphicCamera(None, replace(TUNED, roi=Roi(0, 0, 64, 40)))
        configuration, expected = evk4.device.configuration, nd.PropheseeEvk4PixelMask()
        expected.set(0, 5, 719 - 7)
        rows = np.unpackbits(np.array(configuration.y_mask, "<u8").view(np.uint8), bitorder="little")[:720]
        assert np.flatnonzero(rows == 0).tolist() == list(range(680, 720))
        assert configuration.pixel_mask == expected.pixel_mask()
        assert configuration.biases.diff_on == 34 and configuration.rate_limiter is None


class TestSettingsFiles:
    @pytest.mark.parametrize(
        "text",
        [
            "34 % bias_diff_on\n-10 % bias_fo\n",
            "\ufeff% system_ID 49\r\n\r\n0x22\t%\tbias_diff_on  % v\r\n\r\n  −10%BIAS_FO",
            "+034 % bias_diff_on\r-10 % bias_fo\r34 % bias_diff_on\r",
        ],
    )
    def test_bias_files_as_people_save_them(self, tmp_path, text):
        (path := tmp_path / "a.bias").write_bytes(text.encode())
        assert load_settings(path, DEFAULT)[0].biases == TUNED.biases

    @pytest.mark.parametrize(
        ("name", "text", "message"),
        [
            ("a.bias", "299 % bias_diff\n1250 % bias_pr\n", "Gen3"),
            ("a.bias", "0 % bias_fo\n3.5 % bias_hpf\n", "line 2"),
            ("a.bias", "0 % bias_fo\n5 % bias_fo\n", "both 0 and 5"),
            ("a.bias", "", "no biases"),
            ("a.json", '{"camera": 1}', "none of Metavision's"),
            ("a.json", '{"ll_biases_state": {"bias": 3}}', "not laid out"),
        ],
    )
    def test_other_files_are_refused_by_cause(self, tmp_path, name, text, message):
        (tmp_path / name).write_text(text)
        with pytest.raises(FormatError, match=message):
            load_settings(tmp_path / name, DEFAULT)

    def test_both_formats_round_trip(self, tmp_path):
        settings = replace(TUNED, roi=Roi(1, 2, 300, 400), trigger=True, trail_ms=20)
        for name in ("a.json", "a.bias"):
            save_settings(tmp_path / name, settings)
        assert load_settings(tmp_path / "a.json", DEFAULT) == (settings, [])
        assert load_settings(tmp_path / "a.bias", DEFAULT)[0] == replace(DEFAULT, biases=TUNED.biases)

    def test_harmful_filters_in_a_file_stay_off(self, tmp_path):
        states = {
            "afk_state": {"enabled": True},
            "event_trail_filter_state": {"enabled": True, "filtering_type": "STC_CUT_TRAIL"},
        }
        (path := tmp_path / "a.json").write_text(json.dumps(states))
        assert load_settings(path, DEFAULT) == (DEFAULT, ["anti-flicker", "the STC filter"])

    def test_real_files(self, data):
        assert load_settings(data / "openings/evtemmap.bias", DEFAULT)[0].biases["bias_refr"] == 235
        assert load_settings(data / "settings/ros_ids_xcpe.bias", TUNED)[0].biases == DEFAULT.biases
        for name in ("openeb_gen31.bias", "ros_gen3_lower_bg_noise.bias"):
            with pytest.raises(FormatError, match="Gen3"):
                load_settings(data / "settings" / name, DEFAULT)
