import json
import os
import re
import subprocess
import sys
from contextlib import closing
from pathlib import Path

from capture_app.common.logs import log_path
from capture_app.core.capture_core import CaptureCore
from capture_app.schema.schedule import Schedule
from capture_app.schema.settings import RigConfig, Settings
from capture_app.storage.settings import settings_path
from drivers.sim.rig import Simulation
from tests.bench import until
from tests.cli.test_cli import run


def test_an_error_is_one_line_on_the_screen_and_a_traceback_in_the_log(tmp_path):
    result = run("info", tmp_path / "gone 撮影")
    assert len(result.stderr.splitlines()) == 1 and log_path().is_relative_to(tmp_path)
    log = log_path().read_text("utf-8")
    assert "Command: info" in log and "Traceback" in log and result.stderr.removeprefix("Error: ") in log


def test_verbose_shows_the_log_and_leaves_the_result_alone(take):
    for arguments in (("--verbose", "info", take, "--json"), ("info", take, "--json", "--verbose")):
        result = run(*arguments)
        assert json.loads(result.stdout)["width"] and "The command ended after" in result.stderr


def test_a_log_that_cannot_be_written_costs_nothing_else(take, tmp_path):
    (tmp_path / "file").touch()
    result = run("info", take, AE2VID_CONFIG=str(tmp_path / "file"))
    assert (result.returncode, result.stderr) == (0, "")


def test_the_capture_and_verdict_processes_log_too(tmp_path):
    settings = Settings(recordings=tmp_path / "takes", cycles=1, schedule=Schedule(period=0.6))
    with closing(
        CaptureCore(settings, RigConfig("sim", simulation=Simulation(width=64, height=48)), "compact")
    ) as core:
        core.show_rig()
        core.record_or_stop()
        until(lambda: not core.link.busy)
    for line in ("capture/.*Opened in.*SIM00000.*SIMLENS", "capture/.*record_or_stop", "verdict/.*Judged.*Good"):
        assert re.search(line, log_path().read_text("utf-8"))


def test_no_line_is_lost_when_several_processes_rotate_the_log():
    script = (
        "import logging, sys; from capture_app.common import logs\n"
        "logs._MAX_FILE_BYTES = 30_000; logs.start_logging()\n"
        "for line in range(300): logging.getLogger('drivers').info('<%s %d>', sys.argv[1], line)"
    )
    writers = [subprocess.Popen([sys.executable, "-c", script, name], cwd=Path(__file__).parents[2]) for name in "abcd"]
    assert [writer.wait() for writer in writers] == [0] * 4
    files = list(log_path().parent.glob("*.log*"))
    lines = re.findall(r"<(\w \d+)>\n", "".join(path.read_text() for path in files))
    assert len(files) > 2 and sorted(lines) == sorted(f"{name} {line}" for name in "abcd" for line in range(300))


def test_a_report_gathers_everything_and_replaces_no_file_of_the_users(tmp_path):
    Settings(theme="light").save(settings_path())
    run("info", tmp_path / "gone")
    result = run("doctor", "--json", "--out", tmp_path, "--report", report := tmp_path / "report.txt")
    text = report.read_text("utf-8")
    assert all(check["detail"] in text for check in json.loads(result.stdout)["checks"])
    assert all(part in text for part in ("numpy ", '"theme": "light"', "Traceback", f"{os.sep}gone"))
    (mine := tmp_path / "mine.txt").write_text("mine")
    assert "Error" in run("doctor", "--out", tmp_path, "--report", mine, "--overwrite").stderr
    assert mine.read_text() == "mine"
