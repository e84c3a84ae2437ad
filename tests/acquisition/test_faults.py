"""Faults that strike during a recording. Those of the devices are in test_capture.py and test_verdicts.py."""

import errno
import os
import shutil
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from capture_app.acquisition import camera_reader, recorder, take_files
from capture_app.analysis.recording_index import RecordingIndex
from capture_app.cli.capture import record_take
from capture_app.core.controller_runner import ControllerRunner
from capture_app.quality.recovery import recover, recover_entries
from capture_app.schema.json_file import VersionedJson
from capture_app.schema.schedule import Schedule
from capture_app.schema.settings import AdaptiveLimits, RigConfig
from capture_app.schema.take import Take
from capture_app.storage.library import read_entries
from capture_app.storage.source import Source
from drivers.sim.rig import Simulation
from tests.bench import Bench, until
from tests.systems import posix_only

APP = Path(__file__).parents[2] / "app.py"
SMALL = ("--camera", "sim", "--size", "96x64")
QUICK = Schedule(period=0.8)


def strike(folder, fault, noticed=False):
    """The fault comes 1.55 s into the take. The virtual clock can wait until the recorder's thread has `noticed` it."""
    with Bench(QUICK) as bench:
        take = bench.engine.record(folder, 3)
        bench.run(1.7)
        until(lambda: len(RecordingIndex(Source(take)).run().cycles) == 2)
        fault(bench, take)
        until(lambda: not noticed or bench.engine._takes.sequencer.recorder.failure)
        status = bench.finish_take()
    assert bench.rig.motor.aperture(bench.clock.now()) == 0.25 and not bench.rig.motor.busy(bench.clock.now())
    return status


def test_a_full_disk(tmp_path, monkeypatch):
    sync = take_files.TakeFiles.sync

    def full_until_room_is_made(files):
        if (files.folder / ".reserve").exists():
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        sync(files)

    take = strike(tmp_path, lambda *_: monkeypatch.setattr(take_files.TakeFiles, "sync", full_until_room_is_made))
    verdict = Source(take.folder).take.verdict
    assert verdict.faults == ["Writing to the disk failed: No space left on device."] and verdict.seconds > 1.5


def test_a_disk_that_stalls_for_five_seconds_costs_nothing(tmp_path, monkeypatch):
    stalled, released, fsync, monotonic = threading.Event(), threading.Event(), os.fsync, time.monotonic

    def stall(descriptor):
        stalled.set()
        released.wait()
        fsync(descriptor)

    def fault(bench, _):
        monkeypatch.setattr(os, "fsync", stall)
        stalled.wait()
        bench.run(5)
        monkeypatch.setattr(recorder, "time", type("Later", (), {"monotonic": lambda: monotonic() + 5}))
        released.set()

    verdict = strike(tmp_path, fault).verdict
    assert verdict.good and len(verdict.openings) == 4 and "The disk stalled for" in str(verdict)


def test_a_disk_that_stays_behind_ends_the_take_without_a_hole(tmp_path, monkeypatch):
    verdict = strike(tmp_path, lambda *_: monkeypatch.setattr(recorder, "MAX_QUEUED_BYTES", -1)).verdict
    assert verdict.faults == ["The disk could not keep up. Record to a faster one."]


@posix_only
def test_a_deleted_folder_is_written_again(tmp_path):
    take = strike(tmp_path / "takes", lambda *_: shutil.rmtree(tmp_path / "takes"), noticed=True)
    verdict = Source(take.folder).take.verdict
    assert "deleted" in verdict.faults[0] and len(verdict.faults) == 1 and verdict.seconds > 1.5


@posix_only
def test_a_moved_folder_gets_the_whole_take(tmp_path):
    take = strike(tmp_path, lambda _, folder: folder.rename(tmp_path / "moved"))
    assert "does not exist" in str(take.verdict)
    assert recover(tmp_path / "moved").verdict.good


def test_a_folder_that_turns_read_only(tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EACCES, os.strerror(errno.EACCES))

    take = strike(tmp_path, lambda *_: monkeypatch.setattr(VersionedJson, "save", refuse))
    assert take.verdict.good and "no longer be written" in str(take.verdict)
    assert recover(take.folder).verdict.good and Source(take.folder).take.verdict is None


def test_a_camera_that_goes_silent(tmp_path):
    def fault(bench, _):
        bench.rig.camera.read = lambda timeout: bench.clock.sleep(timeout) or b""

    verdict = strike(tmp_path, fault).verdict
    assert "stopped sending" in verdict.faults[0] and verdict.seconds > 1.5


def test_a_camera_that_falls_ever_further_behind(tmp_path, monkeypatch):
    def fault(bench, _):
        read = bench.rig.camera.read
        monkeypatch.setattr(camera_reader, "_MAX_BACKLOG_US", 500_000)
        bench.rig.camera.read = lambda timeout: bench.clock.sleep(0.05) or read(timeout)

    assert "cannot keep up with the camera" in strike(tmp_path, fault).verdict.faults[0]


@pytest.mark.parametrize("step", [-3600, 3600])
def test_a_step_of_the_wall_clock(tmp_path, monkeypatch, step):
    now = time.time
    verdict = strike(tmp_path, lambda *_: monkeypatch.setattr(time, "time", lambda: now() + step)).verdict
    assert str(verdict) == "Good." and len(verdict.openings) == 4


def test_a_crash_of_adaptive_mode_spares_the_take(tmp_path, monkeypatch):
    monkeypatch.setattr(ControllerRunner, "turn", lambda _: 1 / 0)
    choice = RigConfig("sim", simulation=Simulation(width=96, height=64))
    assert Source(record_take(choice, QUICK, tmp_path, 1, limits=AdaptiveLimits())).take.verdict.good


def record(folder, *options):
    command = [sys.executable, APP, "record", *SMALL, "--out", folder, "--period", "0.5", *options]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def openings_in(folder):
    return sum(path.read_text().count('"opening"') for path in folder.glob("*/journal.jsonl"))


def assert_all_gone(processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            until(lambda process=process: not process.is_running() or process.status() == psutil.STATUS_ZOMBIE)


def test_a_killed_take_is_recovered_by_the_next_start_but_a_running_one_is_left_alone(tmp_path):
    with record(tmp_path, "--cycles", "1000", "--name", "one") as first:
        until(lambda: openings_in(tmp_path) >= 3)
        assert not recover_entries(read_entries(tmp_path))
        with record(tmp_path, "--cycles", "1", "--name", "one") as second:
            assert "Verdict: Good." in second.communicate()[1]
        children = psutil.Process(first.pid).children(recursive=True)
        first.kill()
        first.communicate()
    assert_all_gone(children)
    assert Source(tmp_path / "one_001").take.verdict is None
    with record(tmp_path, "--cycles", "1") as third:
        assert "Recovered one_001. Reshoot. The recording was cut off." in third.communicate()[1]
    source = Source(tmp_path / "one_001")
    assert source.take.verdict.faults == ["The recording was cut off."]
    assert RecordingIndex(source).run().last_t_us > source.journal[-1].t_us - 1_000_000
    assert not list(source.path.glob(".*"))


@pytest.mark.parametrize("fate", ["kill", "suspend"])
def test_a_take_outlives_a_window_that_crashes_or_freezes(tmp_path, fate):
    """The whole process is struck: the GUI and the preview alike."""
    script = tmp_path / "window.py"
    script.write_text(f"""
import os, sys, time
sys.path.insert(0, {str(APP.parent)!r})
if __name__ == "__main__":
    print(os.getpid(), flush=True)  # In a virtual environment on Windows, the process that was started is a launcher.
    from capture_app.core.capture_core import CaptureCore, RigConfig, Settings
    from drivers.sim.rig import Simulation
    settings = Settings(recordings={str(tmp_path)!r}, cycles=5, schedule=dict(period=1))
    core = CaptureCore(settings, RigConfig("sim", simulation=Simulation(width=96, height=64)), "compact")
    core.show_rig()
    core.record_or_stop()
    while core.link.busy:
        core.poll()
        time.sleep(0.01)
    core.close()
""")
    with subprocess.Popen([sys.executable, script], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as started:
        window = psutil.Process(int(started.stdout.readline()))
        until(lambda: openings_in(tmp_path))
        children = window.children(recursive=True)
        getattr(window, fate)()
        (path,) = tmp_path.glob("*/take.json")
        until(lambda: Take.load(path).verdict)
        if fate == "suspend":
            window.resume()
    verdict = Source(path.parent).take.verdict
    assert verdict.good and len(verdict.openings) == 6 and children
    assert_all_gone(children)
