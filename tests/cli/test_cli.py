import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import av
import cv2
import numpy as np
import pytest

from tests.systems import linux_only, posix_only

APP = Path(__file__).parents[2] / "app.py"
SMALL = ("--camera", "sim", "--size", "96x64")


def run(*arguments, **environment):
    command = [sys.executable, APP, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, encoding="utf-8", env=os.environ | environment)


def test_record_info_and_reconstruct(tmp_path):
    recorded = run("record", *SMALL, "--out", tmp_path / "täke 撮影", "--cycles", 1, "--period", 0.8, "--notes", "=<b>")
    folder = recorded.stdout.splitlines()[-1]
    report = json.loads(run("info", folder, "--json").stdout)
    assert (report["width"], len(report["cycles"]), report["labels"]["notes"]) == (96, 2, "=<b>")
    assert "Verdict    Good." in run("info", folder).stdout
    assert run("reconstruct", folder, "--out", tmp_path / "out", "--mode", "live", "--fps", 10).returncode == 0
    assert len(list((tmp_path / "out/frames").iterdir())) == len(np.loadtxt(tmp_path / "out/timestamps.txt")) > 8


def test_the_windows_cancel_file_ends_a_job_and_leaves_nothing(take, tmp_path):
    (cancel := tmp_path / "cancel").touch()
    result = run("reconstruct", take, "--out", tmp_path / "out/a.mp4", AE2VID_PROGRESS=str(cancel))
    assert result.returncode == 130 and not list(tmp_path.glob("out/*"))


def test_record_waits_and_goes_on_until_a_cycle_is_good(tmp_path):
    result = run("record", *SMALL, "--out", tmp_path, "--cycles", 1, "--period", 0.8, "--until-good", "--delay", 0.1)
    take = json.loads((next(tmp_path.glob("take_*")) / "take.json").read_text(encoding="utf-8"))
    assert result.returncode == 0 and "starts in 0.1 s" in result.stderr
    assert (take["cycles_wanted"], take["good_cycles_wanted"], take["ending"]) == (None, 1, "completed")


def test_demo_needs_no_display_and_can_film_a_video(tmp_path):
    writer = cv2.VideoWriter(str(tmp_path / "scene.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 20, (96, 64), False)
    for step in range(20):
        writer.write(cv2.circle(np.full((64, 96), 200, np.uint8), (10 + 4 * step, 32), 10, 60, -1))
    writer.release()
    result = run("demo", "--out", tmp_path, "--size", "96x64", "--scene", tmp_path / "scene.avi", DISPLAY="")
    assert result.returncode == 0
    with av.open(str(next(tmp_path.glob("*/video.mp4")))) as video:
        assert video.streams.video[0].frames > 150


def test_a_stored_calibration_goes_into_the_rigs_next_take(tmp_path):
    stored = Path(run("calibrate", "drift", *SMALL, "--openings", 3).stdout.splitlines()[-1])
    folder = Path(run("record", *SMALL, "--out", tmp_path, "--cycles", 1, "--period", 0.5).stdout.splitlines()[-1])
    assert (folder / "drift.json").read_text() == stored.read_text()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["info", "nowhere.raw"], "does not exist"),
        (["info", "."], "not a recording"),
        (["record", "--out", "{}", "--cycles", 1], "No EVK4 is attached"),
        (["record", *SMALL, "--out", "{}", "--cycles", 1, "--period", 0.1], "from 0.361 to 600 s"),
        (["record", *SMALL, "--out", "{}", "--cycles", 1, "--scene", "moon"], "no scene 'moon'"),
        (["record", *SMALL, "--out", APP, "--cycles", 1], "Cannot record to"),
        (["reconstruct", "x.raw", "--out", "{}", "--fps", 0], "--fps must be"),
        (["record", "--out", "{}", "--cycles", 0], "--cycles"),
        pytest.param([], "demo", marks=linux_only),
    ],
)
def test_errors_are_short_and_name_the_cause(tmp_path, arguments, cause):
    arguments = [tmp_path / "out" if argument == "{}" else argument for argument in arguments]
    result = run(*arguments, DISPLAY="", WAYLAND_DISPLAY="", QT_QPA_PLATFORM="")
    assert result.returncode in (1, 2) and cause in result.stderr and len(result.stderr.splitlines()) <= 2
    assert not result.stdout and not (tmp_path / "out").exists()


def test_doctor_reports_every_check_as_json(tmp_path):
    result = run(
        "doctor", "--json", "--out", tmp_path, "--port", tmp_path / "ttyNone", DISPLAY="", QT_QPA_PLATFORM="xcb"
    )
    checks = {check["check"]: check for check in json.loads(result.stdout)["checks"]}
    assert (
        result.returncode == 1 and "Running on" in checks["onnx"]["detail"] and "MB/s" in checks["disk speed"]["detail"]
    )
    assert checks["lens"]["status"] == "absent"
    assert "demo" in checks["qt"]["remedy"] if sys.platform == "linux" else checks["qt"]["status"] == "ok"


def test_a_manual_iris_is_cued(tmp_path):
    result = run("record", *SMALL, "--lens", "manual", "--out", tmp_path, "--cycles", 1, "--period", 3)
    cues = [line for line in result.stderr.splitlines() if line.endswith("the iris")]
    assert cues[-4:] == ["CLOSE the iris", "OPEN the iris"] * 2 and "Verdict: Good." in result.stderr


def test_a_takes_reader_ignores_a_researchers_own_models_folder(take, tmp_path):
    (tmp_path / "models").mkdir()
    (tmp_path / "models/__init__.py").write_text("raise RuntimeError")
    code = f"""
import pathlib, sys
sys.path.append({str(APP.parent)!r})
import capture_app.cli, capture_app.reconstruction.offline, capture_app.storage.source
print(capture_app.storage.source.Source(pathlib.Path({str(take)!r})).size.width, "torch" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True).split() == ["160", "False"]


@posix_only
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_record_still_ends_on_an_opening(tmp_path, number):
    command = [sys.executable, APP, "record", *SMALL, "--out", tmp_path, "--cycles", "100"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        while process.poll() is None and not any(path.stat().st_size for path in tmp_path.glob("*/journal.jsonl")):
            time.sleep(0.05)
        process.send_signal(number)
        folder = process.communicate()[0].splitlines()[-1]
    take = json.loads((Path(folder) / "take.json").read_text())
    assert process.returncode == 0 and take["ending"] == "completed" and take["verdict"]["good"]
    assert f"It has {len(take['verdict']['cycles'])} of the 100 cycles" in take["verdict"]["warnings"][0]


@posix_only
def test_signals_that_were_ignored_do_not_end_a_take(tmp_path):
    command = [sys.executable, APP, "record", *SMALL, "--out", tmp_path, "--cycles", "3"]
    with subprocess.Popen(["sh", "-c", 'trap "" HUP INT TERM; exec "$@"', "sh", *command]) as process:
        while process.poll() is None and not any(path.stat().st_size for path in tmp_path.glob("*/journal.jsonl")):
            time.sleep(0.05)
        for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
            process.send_signal(number)
    verdict = json.loads(next(tmp_path.glob("*/take.json")).read_text())["verdict"]
    assert process.returncode == 0 and len(verdict["cycles"]) == 3
