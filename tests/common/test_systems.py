"""Where Windows differs."""

import ctypes
import json
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
import wakepy

from capture_app.common import files
from capture_app.common.priority import capture_priority
from capture_app.schema.labels import Labels
from capture_app.schema.provenance import Provenance
from capture_app.schema.schedule import Schedule
from capture_app.storage.library import new_folder
from capture_app.storage.owned_output import OwnedOutput
from drivers.errors import UserError
from tests.bench import Bench, until
from tests.systems import windows_only

ROOT = Path(__file__).parents[2]


def test_the_computer_stays_awake_for_a_take_and_no_longer(tmp_path, monkeypatch):
    awake = threading.Event()

    @contextmanager
    def running(on_fail):
        awake.set()
        yield SimpleNamespace(active=True, active_method="a stand-in")
        awake.clear()

    monkeypatch.setattr(wakepy.keep, "running", running)
    with Bench(Schedule(period=0.8)) as bench:
        assert not awake.is_set()
        bench.engine.record(tmp_path, 1)
        until(awake.is_set)
        bench.finish_take()
        until(lambda: not awake.is_set())


def test_closing_the_console_ends_a_take_on_an_opening(tmp_path):
    """No program can close a console as a user does, so the handler is called as Windows would call it."""
    code = f"""
import pathlib, threading, time
from capture_app.cli import main
from capture_app.common import terminal

def close():
    while not any(path.stat().st_size for path in pathlib.Path({str(tmp_path)!r}).glob("*/journal.jsonl")):
        time.sleep(0.05)
    terminal.on_console_event(terminal.CTRL_CLOSE)

threading.Thread(target=close, daemon=True).start()
main()
"""
    options = "--camera", "sim", "--size", "96x64", "--cycles", "100", "--out", tmp_path
    subprocess.run([sys.executable, "-c", code, "record", *options], cwd=ROOT, check=True)
    take = json.loads(next(tmp_path.glob("*/take.json")).read_bytes())
    assert take["ending"] == "completed" and take["verdict"]["good"]


@windows_only
def test_a_file_is_replaced_once_its_reader_lets_go(tmp_path, monkeypatch):
    Labels(notes="old").save(path := tmp_path / "labels.json")
    with path.open("rb") as reader:
        monkeypatch.setattr(files, "time", SimpleNamespace(sleep=lambda _: reader.close()))
        Labels(notes="new").save(path)
        assert reader.closed and Labels.load(path).notes == "new"


@windows_only
def test_output_that_another_program_has_open_is_left_whole(tmp_path):
    def write(text):
        with OwnedOutput(tmp_path / "out", "test").write(Provenance(), replace=True) as draft:
            for name in "ab":
                (draft.path / name).write_text(text)

    write("old")
    with (tmp_path / "out/b").open(), pytest.raises(UserError, match="open in another program"):
        write("new")
    assert [(tmp_path / "out" / name).read_text() for name in "ab"] == ["old", "old"]


@pytest.mark.parametrize("name", ["NUL.mp4", "con/a.mp4", "12:30.mp4", "what?.mp4"])
def test_names_that_windows_reserves_are_refused_there(tmp_path, monkeypatch, name):
    monkeypatch.setattr(files, "_WINDOWS", True)
    OwnedOutput(tmp_path / "../.hidden/täke 1.mp4").check(replace=False)
    with pytest.raises(UserError, match="Windows does not allow"):
        OwnedOutput(tmp_path / name).check(replace=False)


@pytest.mark.parametrize("scene", ["CON", "nul.txt", "a:b?", "end. "])
def test_a_take_gets_a_name_that_every_system_allows(tmp_path, monkeypatch, scene):
    monkeypatch.setattr(files, "_WINDOWS", True)
    files.check_name(folder := new_folder(tmp_path, None, scene))
    assert folder.is_dir()


@windows_only
def test_capture_runs_above_the_normal_priority_and_gives_it_back():
    before = psutil.Process().nice()
    ctypes.windll.kernel32.SetPriorityClass(ctypes.c_void_p(-1), psutil.NORMAL_PRIORITY_CLASS)
    with capture_priority():
        assert psutil.Process().nice() == psutil.ABOVE_NORMAL_PRIORITY_CLASS
    assert psutil.Process().nice() == psutil.NORMAL_PRIORITY_CLASS
    psutil.Process().nice(before)
