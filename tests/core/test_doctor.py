import errno
import sys
from types import SimpleNamespace

import pytest
from usb import core, util

from capture_app.acquisition import rig
from capture_app.common.nvidia import NvidiaGpu
from capture_app.core.doctor import computer, devices
from capture_app.core.rig_options import RigOptions
from capture_app.reconstruction.runtime import providers
from capture_app.schema.settings import RigConfig
from drivers import usb
from drivers.cameras import metavision_search, neuromorphic
from drivers.cameras.backends import BACKENDS, Backend, DriverStatus
from drivers.cameras.metavision_search import PYTHON_VARIABLE
from drivers.errors import UserError
from tests.stand_ins.grbl import Grbl
from tests.systems import WINDOWS

FORBIDDEN = 'GROUP="plugdev", MODE="0660"' if sys.platform == "linux" else "Close any other program"
BROKEN_SDKS = [
    ("metavision_hal.py", "raise ImportError('libpython3.9.so: not found')", "libpython3.9.so"),
    ("metavision_hal.py", "import os; os._exit(11)", "crashed it, with status 11"),
    ("metavision_hal/notes.txt", "", "DeviceDiscovery"),
    ("metavision_hal.cpython-36m-x86_64-linux-gnu.so", "", "built for another Python"),
]


@pytest.mark.parametrize(
    ("error", "speed", "status", "remedy"),
    [
        (None, util.SPEED_SUPER, "ok", ""),
        (None, util.SPEED_HIGH, "usb2", "USB 3 port"),
        (core.USBError("", errno=errno.EACCES), util.SPEED_SUPER, "forbidden", FORBIDDEN),
        (core.USBError("", errno=errno.EBUSY), util.SPEED_SUPER, "busy", "Close that program"),
        (NotImplementedError(), util.SPEED_SUPER, "missing driver", "WinUSB" if WINDOWS else "Replug"),
        (None, None, "absent", "Plug it"),
    ],
)
def test_doctor_tells_a_cameras_troubles_apart(monkeypatch, error, speed, status, remedy):
    def claim(*_):
        if error:
            raise error

    device = SimpleNamespace(speed=speed, get_active_configuration=lambda: None)
    monkeypatch.setattr(usb, "attached", lambda _: [device] if speed else [])
    monkeypatch.setattr(util, "claim_interface", claim)
    monkeypatch.setattr(util, "dispose_resources", lambda _: None)
    finding = devices.check_camera()
    assert finding.status == status and remedy in finding.remedy


@pytest.mark.parametrize(
    ("on_bus", "listed", "opens", "status"),
    [
        (None, 0, 0, "absent"),
        ("ok", 1, 1, "ok"),
        ("forbidden", 1, 0, "forbidden"),
        ("ok", 1, 0, "busy"),
        ("ok", 0, 0, "missing driver"),
    ],
)
def test_doctor_tells_a_lenss_troubles_apart(monkeypatch, on_bus, listed, opens, status):
    def open_device(_):
        if not opens:
            raise UserError
        return SimpleNamespace(close=lambda: None)

    monkeypatch.setattr(usb, "attached", lambda _: [object()] if on_bus else [])
    monkeypatch.setattr(usb, "access", lambda *_, **__: usb.Access(on_bus))
    monkeypatch.setattr(devices, "attached_lenses", lambda: {"A": b"a"} if listed else {})
    monkeypatch.setattr(devices, "open_device", open_device)
    assert devices.check_lens(RigConfig()).status == status


def test_doctor_looks_for_the_profiles_lens(monkeypatch):
    monkeypatch.setattr(devices, "attached_lenses", lambda: {"A": b"a", "B": b"b"})
    monkeypatch.setattr(devices, "open_device", lambda _: SimpleNamespace(close=lambda: None))
    profiles = RigConfig(), RigConfig(lens_serial="B"), RigConfig(lens_serial="C"), RigConfig(lens="manual")
    assert [devices.check_lens(profile).status for profile in profiles] == ["ambiguous", "ok", "absent", "ok"]


@pytest.mark.parametrize(
    ("build", "settings", "status", "words"),
    [
        ("stock", {}, "ok", "Grbl 1.1h"),
        ("stock", {"1": 25}, "not set up", "$1=255"),
        ("stock", {"22": 1}, "homing", "homes Z first"),
        ("single axis", {"22": 1}, "ok", "Grbl 1.1h"),
    ],
)
def test_doctor_reads_grbls_settings_and_moves_nothing(build, settings, status, words):
    grbl = Grbl(build=build)
    grbl.settings |= settings
    finding = devices.check_lens(RigConfig(lens="grbl", port=grbl.port), grbl)
    grbl.unplug()
    assert finding.status == status and words in finding.detail + finding.remedy and set(grbl.lines) <= {"$$", "$I"}


@pytest.fixture
def only_this_python(monkeypatch):
    monkeypatch.delenv(PYTHON_VARIABLE, raising=False)
    monkeypatch.setattr(metavision_search, "_pythons", lambda: [sys.executable])


@pytest.mark.parametrize(("name", "content", "why"), BROKEN_SDKS, ids=["import", "crash", "empty", "other"])
def test_a_broken_sdk_is_passed_over_and_explained(only_this_python, tmp_path, monkeypatch, name, content, why):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text(content)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    finding = devices.check_camera_driver(None)
    assert finding.ok and finding.detail.startswith("neuromorphic-drivers.") and why in finding.detail
    monkeypatch.setattr(neuromorphic, "NeuromorphicCamera", lambda *_: "the driver that works")
    assert rig.open_camera(RigConfig())[0] == "the driver that works"
    with pytest.raises(UserError, match=why):
        rig.open_camera(RigConfig("metavision"))
    monkeypatch.setenv(PYTHON_VARIABLE, sys.executable)
    assert devices.check_camera_driver(None).status == "broken"


def test_a_working_sdk_is_preferred_unless_it_cannot_see_the_camera(only_this_python, hal, monkeypatch):
    hal(absent=True)
    assert devices.check_camera_driver(None).detail == f"Metavision, under {sys.executable}."
    monkeypatch.setattr(usb, "attached", lambda _: [object()])
    monkeypatch.setattr(neuromorphic, "NeuromorphicCamera", lambda *_: "the driver that works")
    assert rig.open_camera(RigConfig())[0] == "the driver that works"


def test_without_any_driver_doctor_says_how_to_get_one(only_this_python, monkeypatch):
    monkeypatch.setitem(sys.modules, "neuromorphic_drivers", None)
    finding = devices.check_camera_driver(None)
    assert (finding.status, finding.remedy) == ("missing driver", "Run: python run.py install")


def test_the_py_launchers_pythons_are_tried(monkeypatch):
    listing = " -V:3.12 *   C:\\Program Files\\Python312\\python.exe\r\n -3.9-64     D:\\Jörg\\py\\python.exe *\r\n"
    monkeypatch.setattr(metavision_search.shutil, "which", lambda name: "py.exe" if name == "py" else None)
    monkeypatch.setattr(metavision_search, "_output", lambda _: (0, listing))
    assert metavision_search._pythons()[-2:] == [r"C:\Program Files\Python312\python.exe", r"D:\Jörg\py\python.exe"]


def test_doctor_notices_two_builds_of_onnx_runtime(monkeypatch):
    monkeypatch.setattr(computer, "version", lambda _: "1.0")
    assert computer.check_onnx().status == "conflict"


def test_an_unused_gpu_is_not_ok(monkeypatch):
    monkeypatch.setattr(providers, "find_gpu", lambda: NvidiaGpu(fault="NVIDIA's driver is not installed"))
    monkeypatch.setattr(providers, "default_providers", providers.default_providers.__wrapped__)
    finding = computer.check_onnx()
    assert finding.status == "gpu unused" and "driver" in finding.remedy


def test_a_backend_is_added_by_one_row_and_one_module(monkeypatch):
    module = SimpleNamespace(open_camera=lambda *_: "a camera", driver_status=lambda: DriverStatus(True, "Other."))
    monkeypatch.setitem(sys.modules, "drivers.cameras.other", module)
    monkeypatch.setitem(BACKENDS, "other", Backend("Other", trail_filter=False))
    assert rig.open_camera(RigOptions("other").choice())[0] == "a camera"
    assert devices.check_camera_driver("other").detail == "Other."
