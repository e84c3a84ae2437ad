"""Every thread's or process's failure reaches whoever waits on it."""

import multiprocessing
import shutil
import subprocess
import sys
from contextlib import closing

import pytest

from capture_app import api
from capture_app.acquisition import iris_scheduler, take_files
from capture_app.acquisition.engine import CaptureEngine
from capture_app.acquisition.recorder import RecordedTake
from capture_app.analysis.recording_index import RecordingIndex
from capture_app.core import rig_link, take_library
from capture_app.core.capture_core import CaptureCore
from capture_app.core.preview import last_cycle
from capture_app.quality import judging
from capture_app.schema.schedule import Schedule
from capture_app.schema.settings import RigConfig, Settings
from capture_app.schema.take import Take
from drivers.cameras import metavision
from drivers.cameras.base import CameraSettings
from drivers.errors import DeviceError
from drivers.sim.camera import SimulatedCamera
from drivers.sim.rig import Simulation
from tests.bench import until

pytestmark = pytest.mark.timeout(180)


def crash(*_):
    raise ZeroDivisionError("on purpose")


@pytest.fixture
def core(tmp_path):
    settings = Settings(recordings=tmp_path / "takes", cycles=1, schedule=Schedule(period=0.6))
    with closing(
        CaptureCore(settings, RigConfig("sim", simulation=Simulation(width=64, height=48)), "compact")
    ) as core:
        yield core


@pytest.mark.parametrize(
    ("owner", "name"),
    [
        (take_files.TakeFiles, "write_events"),
        (take_files.TakeFiles, "make_room"),
        (iris_scheduler.IrisScheduler, "_open"),
    ],
)
def test_a_crash_in_the_engine_is_in_the_verdict(tmp_path, monkeypatch, owner, name):
    monkeypatch.setattr(owner, name, crash)
    with api.connect(camera="sim", size="64x48") as rig:
        verdict = rig.record(tmp_path, 1, period=0.6).verdict
    assert not verdict.good and "on purpose" in verdict.faults[0]


def test_a_crash_of_the_cameras_thread_ends_the_wait(tmp_path, monkeypatch):
    read = SimulatedCamera.read
    monkeypatch.setattr(SimulatedCamera, "read", lambda *args: crash() if any(tmp_path.glob("take*")) else read(*args))
    with api.connect(camera="sim", size="64x48") as rig:
        assert "on purpose" in str(rig.record(tmp_path, 1, period=0.6).verdict)


def test_a_crash_of_the_verdict_is_raised_and_spares_the_take(tmp_path, monkeypatch):
    monkeypatch.setattr(judging, "judge", crash)
    with api.connect(camera="sim", size="64x48") as rig, pytest.raises(api.UserError, match="on purpose"):
        rig.record(tmp_path, 1, period=0.6)
    assert api.open_take(next(tmp_path.glob("take*"))).verdict.good


def test_a_take_outlives_a_crashed_command_and_verdict_process(core):
    def record():
        core.record_or_stop()
        core.send(CaptureEngine.set_schedule, None)
        until(lambda: not core.link.busy)
        return core.link.status.takes[-1]

    def kill_verdict_process():
        (process,) = (child for child in multiprocessing.active_children() if child.name == "verdict")
        process.kill()
        process.join()

    core.show_rig()
    until(lambda: core.link.status)
    kill_verdict_process()
    assert record().verdict.good and "internal error" in core.link.refusals[0] and not core.link.monitor.problem


def test_a_verdict_process_that_dies_is_reported_and_replaced(take, tmp_path):
    folder, told = shutil.copytree(take, tmp_path / "take"), []
    with closing(judging.VerdictProcess()) as verdicts:
        verdicts.follow(folder, told.append)
        verdicts._process.kill()
        verdicts._process.join()
        verdicts.poll([folder])
        assert "its check ended" in str(verdicts._verdicts.pop(folder)) and "ended with status" in told[0].failure
        assert verdicts.judge(RecordedTake(folder, Take.of(folder), ())).good


def test_a_crash_of_the_link_to_the_rig_shows(core, monkeypatch):
    monkeypatch.setattr(rig_link, "VerdictProcess", crash)
    core.show_rig()
    core.record_or_stop()
    until(lambda: not core.link.busy)
    assert "on purpose" in core.link.fault


def test_a_crash_of_the_indexer_shows(core, take, monkeypatch):
    monkeypatch.setattr(RecordingIndex, "run", crash)
    core.show_recording(take)
    until(lambda: core.preview.failed)
    assert "on purpose" in core.snapshot.message


def test_a_crash_of_the_full_result_shows(core, take, monkeypatch):
    monkeypatch.setattr(last_cycle, "frames_of", crash)
    core.show_recording(take)
    core.request_full_result()
    until(lambda: "on purpose" in core.preview.last_cycle.message)
    assert not core.preview.failed


def test_a_crash_of_the_library_shows(tmp_path, monkeypatch):
    monkeypatch.setattr(take_library, "recover_entries", crash)
    with closing(take_library.TakeLibrary(tmp_path)) as library:
        until(lambda: library.news)
    assert "on purpose" in library.news


def test_a_crash_of_metavisions_listener_reaches_the_reader(hal, monkeypatch):
    hal()
    monkeypatch.setattr(metavision.json, "loads", crash)
    with pytest.raises(DeviceError, match="on purpose"):
        metavision.MetavisionCamera(sys.executable, None, CameraSettings())


def test_a_job_that_cannot_start_shows(qapp, wait, monkeypatch, tmp_path):
    from capture_app.gui.review.jobs import JobQueue

    monkeypatch.setattr(sys, "executable", str(tmp_path / "gone"))
    (jobs := JobQueue()).add("Export", "info")
    wait(lambda: "✗ Export" in jobs.message.text())
    assert not jobs.busy


def test_the_capture_process_loads_no_pipeline():
    script = "import sys, capture_app.acquisition.process; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    unwanted = ("analysis", "storage.source", "quality", "reconstruction", "core")
    assert not {"onnxruntime", *(f"capture_app.{name}" for name in unwanted)} & set(loaded)
