"""The other features, as their users call them."""

import runpy
import shutil
import subprocess
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

from benchmarks.speed.clips import SIZE, Row, timed, write_cycles
from benchmarks.speed.files import run_command, voxels
from benchmarks.speed.replay_camera import FLOOD
from benchmarks.speed.window import in_own_process
from capture_app.analysis.keyframes.maker import Keyframe
from capture_app.analysis.source_pipeline import pipeline_for
from capture_app.api import connect, open_take
from capture_app.calibration.drift_recording import calibrate_drift
from capture_app.core.preview.feeds import ReplayFeed
from capture_app.core.preview.worker import Preview
from capture_app.core.take_library import TakeLibrary
from capture_app.storage.source import Source
from capture_app.tuning.contact_sheet import contact_sheet
from capture_app.tuning.ranking import SweepSetting, Trial, rank
from drivers.sim.scene import open_scene
from drivers.sim.shoot import iris_curve, shoot, write_raw

_STAND_INS = Path(__file__).parents[2] / "tests/fixtures/released/seeded_weights.py"
_UNTIL_SHOWN = """
import os, PySide6.QtWidgets as qt, capture_app.cli
qt.QApplication.exec = lambda app: app.processEvents() or print(flush=True)
capture_app.cli.main()
"""


def _until(done: Callable[[], object]) -> None:
    while not done():
        time.sleep(0.002)


def _seek(path: Path) -> float:
    """To the end of a hold, which is the farthest from its keyframe."""
    feed = ReplayFeed(Source(path))
    feed.set_paused(True)
    preview = Preview(lambda: feed, "compact")
    _until(lambda: len(feed.index.cycles) == 3 and preview.snapshot.t_us)
    feed.seek(wanted_us := feed.index.cycles[2].open_t_us - 300_000)
    seconds = timed(lambda: _until(lambda: preview.snapshot.t_us > wanted_us - 40_000))
    preview.stop()
    preview.thread.join()
    return seconds


def _rank(path: Path) -> float:
    """What a sweep costs beyond the iris's own time."""
    source = Source(path)
    keyframes = [item for item in pipeline_for(source, 1).run(source.packets()) if isinstance(item, Keyframe)]

    def conclude() -> None:
        trials = [Trial.of(SweepSetting(n / 12, 1, 0, 0), 0.13, list(keyframes[1:])) for n in range(1, 13)]
        contact_sheet(trials, rank(trials))

    return timed(conclude)


def _import(scratch: Path) -> tuple[float, float]:
    runpy.run_path(str(_STAND_INS))["main"](scratch)
    extras = "--denoiser", scratch / "swinir_idn.pth", "--rife", scratch / "flownet.pkl"
    return run_command("model", "import", scratch / "biape2vid_best.pth.tar", *extras, "--out", scratch / "bundle")


def _capture_rows() -> Iterator[Row]:
    flood = in_own_process(FLOOD)
    loss = "WITH LOSS" if flood["lost"] else "nothing lost"
    yield "Recorder", "400 MB/s", f"{flood['megabytes_per_second']:.0f} MB/s, {loss}"
    yield "Commands under that load", "5 ms; no drift", "{late_ms:.1f} ms; {drift_ms:+.2f} ms".format(**flood)
    with subprocess.Popen([sys.executable, "-c", _UNTIL_SHOWN], stdout=subprocess.PIPE) as window:
        assert window.stdout is not None
        yield "Start to the window", "3 s", f"{timed(window.stdout.readline):.1f} s"
    yield "--help", "0.3 s", f"{min(run_command('--help')[0] for _ in range(3)):.2f} s"


def rows(scratch: Path) -> Iterator[Row]:
    yield from _capture_rows()
    write_cycles("objects", 2, path := scratch / "clip.raw")
    yield "Seek in a replay, at worst", "", f"{_seek(path):.2f} s"
    yield voxels(path)
    take = open_take(path)
    yield (
        "API: cycles; one cycle's events; keyframes",
        "",
        "; ".join(
            f"{timed(work):.2f} s"
            for work in (
                lambda: take.cycles,
                lambda: take.motion_events(take.cycles[1]),
                lambda: deque(take.keyframes(), 0),
            )
        ),
    )
    board = write_raw(
        scratch / "board.raw", SIZE, shoot(SIZE, open_scene("white", SIZE), iris_curve([0.2, 0.6, 1]), 1.2)
    )
    yield "Drift from 3 openings", "", f"{timed(lambda: calibrate_drift(Source(board))):.1f} s"
    with connect(camera="sim", size="96x64") as rig:
        small = rig.record(scratch, 1, period=0.5).path
    for number in range(200):
        shutil.copytree(small, scratch / "takes" / str(number))
    with closing(TakeLibrary(scratch / "takes")) as library:
        yield "Library of 200 takes", "", f"{timed(lambda: _until(lambda: library.takes)):.2f} s"
    seconds, _ = run_command("export", scratch / "takes", "--format", "amed", "--out", scratch / "set")
    yield "export of those 200 tiny takes", "", f"{seconds:.1f} s"
    seconds, gigabytes = run_command("tune", "--camera", "sim", "--out", scratch / "sheet.png")
    yield "tune, on the default simulated rig", "", f"{seconds:.0f} s in {gigabytes:.2f} GB"
    yield "Ranking and sheet of 12 settings at 1280×720", "", f"{_rank(path):.1f} s"
    seconds, gigabytes = _import(scratch)
    yield "model import, with both extras and stand-in weights", "", f"{seconds:.0f} s in {gigabytes:.2f} GB"
    runs = []
    for cycles in (1, 10):
        write_cycles("objects", cycles, path)
        runs.append(run_command("reconstruct", path, "--out", scratch / f"{cycles}.mp4"))
    yield "Full, 1 and 10 cycles", "Linear, and flat", " and ".join(f"{s:.0f} s in {gb:.2f} GB" for s, gb in runs)
