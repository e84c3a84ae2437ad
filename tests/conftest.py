import gc
import json
import os
import runpy
import shutil
import signal
import subprocess
import sys
import threading
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
from filelock import FileLock

from capture_app.core.capture_core import CaptureCore
from capture_app.reconstruction.method import load_method
from capture_app.schema.schedule import Schedule
from capture_app.schema.settings import RigConfig, Settings
from drivers.cameras import metavision
from drivers.sim.rig import Simulation
from tests.bench import RELEASED, SIZE, Bench

SLOW_FOLDERS = ("gui", "models", "api", "cli", "tuning")


def pytest_configure():
    """Idle threads of OpenMP and OpenBLAS would spin on the other workers' cores."""
    if os.environ.get("PYTEST_XDIST_WORKER"):
        os.environ.setdefault("OMP_NUM_THREADS", "1")


def pytest_collection_modifyitems(items):
    """The long files go first, so that the workers end together."""
    if os.environ.get("PYTEST_XDIST_WORKER"):
        items.sort(key=lambda item: item.path.parent.name not in SLOW_FOLDERS)


@pytest.fixture(scope="session", autouse=True)
def config_of_shared_fixtures(tmp_path_factory):
    """They are made before `own_config`, and must keep out of the user's settings and log too."""
    os.environ["AE2VID_CONFIG"] = str(tmp_path_factory.mktemp("config"))


@pytest.fixture(scope="session", autouse=True)
def signals_reach_children():
    """Under `nohup` or in the background some are ignored, and the programs under test would inherit that."""
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) == signal.SIG_IGN:
            signal.signal(getattr(signal, name), lambda *_: None)


@pytest.fixture(autouse=True)
def own_config(tmp_path, monkeypatch):
    monkeypatch.setenv("AE2VID_CONFIG", str(tmp_path / "config"))


@pytest.fixture(autouse=True)
def no_leaked_threads():
    before = set(threading.enumerate())
    yield
    assert not [thread for thread in threading.enumerate() if thread not in before and not thread.daemon]


@pytest.fixture(scope="session")
def data():
    if not os.environ.get("AE2VID_TEST_DATA"):
        pytest.skip("the real recordings are not part of the project; set AE2VID_TEST_DATA to their folder")
    return Path(os.environ["AE2VID_TEST_DATA"])


@pytest.fixture(scope="session")
def model():
    return load_method()


@pytest.fixture(scope="session")
def take(tmp_path_factory):
    """Two cycles of the demo scene. Tests must not change it."""
    with Bench(Schedule(period=1.0)) as bench:
        return bench.record(tmp_path_factory.mktemp("takes"), cycles=2).folder


@pytest.fixture(scope="session")
def made_once(tmp_path_factory):
    """Returns a function that fills a folder, unless another worker of this run has."""
    own = tmp_path_factory.getbasetemp()
    shared = own.parent if os.environ.get("PYTEST_XDIST_WORKER") else own

    def folder_made_by(name, make):
        with FileLock(shared / f"{name}.lock"):
            if not (shared / name).exists():
                make(draft := tmp_path_factory.mktemp(name))
                draft.rename(shared / name)
        return shared / name

    return folder_made_by


@pytest.fixture(scope="session")
def checkpoints(made_once):
    """Seeded noise in the layouts of the authors' three files."""
    folder = made_once("checkpoints", runpy.run_path(str(RELEASED / "seeded_weights.py"))["main"])
    return [folder / name for name in ("biape2vid_best.pth.tar", "swinir_idn.pth", "flownet.pkl")]


@pytest.fixture(scope="session")
def released(checkpoints, made_once):
    from models.networks.released.checkpoints import import_checkpoints

    return made_once("released", lambda folder: import_checkpoints(checkpoints[0], folder, *checkpoints[1:]))


@pytest.fixture
def hal(take, tmp_path, monkeypatch):
    """Returns a function that sets the stand-in bindings up."""
    (spool := tmp_path / "spool").mkdir()
    monkeypatch.setattr(metavision, "_MEMORY_FOLDER", spool)
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent / "stand_ins/metavision"))

    def set_up(**options):
        config = {"file": str(take / "events.raw"), "rate": 50e6, "report": str(tmp_path / "report.json")}
        monkeypatch.setenv("STAND_IN", json.dumps(config | options))

    set_up.report = lambda: json.loads((tmp_path / "report.json").read_text())
    yield set_up
    assert not list(spool.iterdir())


@pytest.fixture(scope="session")
def display():
    """A real X server, or the desktop: the offscreen platform would miss what goes wrong on users' screens."""
    if sys.platform != "linux":
        return
    if not shutil.which("Xvfb"):
        pytest.skip("the window's tests need Xvfb")
    command = ["Xvfb", "-displayfd", "1", "-screen", "0", "1366x768x24", "-nolisten", "tcp", "-terminate"]
    server = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
    with server.stdout:
        os.environ.update(DISPLAY=f":{server.stdout.readline().strip()}", QT_QPA_PLATFORM="xcb")
    # Qt aborts if its server goes first, so the server is left to end when this process disconnects.
    server.returncode = 0


@pytest.fixture(scope="session")
def qapp_args(display):
    return ["tests"]


@pytest.fixture
def wait(qtbot):
    return lambda condition: qtbot.waitUntil(lambda: bool(condition()), timeout=90_000)


@pytest.fixture
def open_window(qapp, qtbot, tmp_path):
    from PySide6.QtCore import Qt

    from capture_app.gui.launch import WindowHost

    # A system's own file dialog has its own thread, and closing one as it opens can crash Qt.
    qapp.setAttribute(Qt.ApplicationAttribute.AA_DontUseNativeDialogs)

    @contextmanager
    def opened(source=None, choice=None, model="compact", settings=None, **simulation):
        choice = choice or RigConfig("sim", simulation=Simulation(**SIZE._asdict() | simulation))
        with closing(CaptureCore(settings or Settings(recordings=tmp_path / "takes"), choice, model)) as core:
            core.show_recording(source) if source else core.show_rig()
            with closing(WindowHost(qapp, core)) as shell:
                # Windows calls it active before Qt has been told, and keys would go nowhere.
                qtbot.waitUntil(lambda: qapp.activeWindow() is shell.window, timeout=90_000)
                opened.shell = shell
                yield shell.window

    gc.disable()  # As the window does. Earlier tests' widgets must not be collected on the core's threads either.
    yield opened
    vars(opened).clear()
    gc.collect()
    gc.enable()
