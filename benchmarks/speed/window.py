"""The real window on a camera that replays a clip, while it records. Each run is a process of its own.

python -m benchmarks.speed.window SCENE FOLDER [WIDTH HEIGHT]
"""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import psutil

from benchmarks.speed import replay_camera, shown
from benchmarks.speed.clips import SIZE
from benchmarks.speed.replay_camera import FLOOD
from capture_app.acquisition.engine import CaptureEngine
from capture_app.schema.schedule import Schedule
from capture_app.schema.settings import RigConfig, Settings
from capture_app.schema.take import EVENTS
from drivers.formats.events import Size

WINDOWS = Size(1366, 768), Size(1920, 1080)

_KEPT_EVERY = 12  # Frames, for scoring.
_SECONDS = 17  # Four openings.
_BALLAST_MB = 3800
_PATIENCE, _MEMORY_EVERY = 120, 0.3


def seconds(length: float) -> Callable[[], bool]:
    end = time.perf_counter() + length
    return lambda: time.perf_counter() > end


def _gigabytes(window: psutil.Process, clip_bytes: int) -> float:
    """Of all processes, less the clip, which a real camera would not hold. Shared pages count once."""
    sizes = (member.memory_full_info() for member in (window, *window.children()))
    return (sum(getattr(size, "pss", size.uss) for size in sizes) - clip_bytes) / 1e9


class RecordingWindow:
    """Construction returns once a take is being recorded. Close it when done."""

    def __init__(self, scene: str, folder: Path, schedule: Schedule, size: Size = WINDOWS[0]) -> None:
        # The other processes import this module too, and would hold Qt in their memory.
        from PySide6.QtWidgets import QApplication

        from capture_app.core.capture_core import CaptureCore
        from capture_app.gui.launch import WindowHost

        os.environ.update({replay_camera.SCENE: scene, replay_camera.FOLDER: str(folder)})
        os.environ["AE2VID_CONFIG"] = str(folder / "config")
        self._clip_bytes, self._app = replay_camera.clip_of(scene).stat().st_size, QApplication([])
        settings = Settings(recordings=folder, schedule=schedule, sounds=False)
        self.core = core = CaptureCore(settings, RigConfig("metavision", "sim"), "compact")
        core.show_rig()
        self._host = WindowHost(self._app, core)
        self._host.window.setGeometry(0, 0, *size)
        assert core.link is not None
        self.link, self.pane = core.link, self._host.window.viewer.main
        try:
            self.wait(lambda: core.preview and core.preview.feed)
            self.wait(seconds(1.5))
            self.origin = float((folder / replay_camera.STARTED).read_text())
            core.record_or_stop()
            self.wait(lambda: self.link.take and self.link.take.written_bytes)
        except BaseException:
            self.close()
            raise

    def turns(self, done: Callable[[], object]) -> Iterator[float]:
        from PySide6.QtCore import QEventLoop

        while not done():
            self._app.processEvents(QEventLoop.ProcessEventsFlag.WaitForMoreEvents)
            yield time.perf_counter()

    def wait(self, done: Callable[[], object], patience: float = _PATIENCE) -> None:
        too_late = seconds(patience)
        for _ in self.turns(done):
            if too_late():
                raise TimeoutError(self.core.snapshot.message)

    @property
    def family(self) -> list[psutil.Process]:
        return [psutil.Process(), *psutil.Process().children()]

    def gigabytes(self) -> float:
        return _gigabytes(psutil.Process(), self._clip_bytes)

    def close(self) -> None:
        self._host.close()
        self.core.close()


def watch(scene: str, folder: Path, size: Size) -> dict[str, Any]:
    """A frame is a live picture with newer events that the pane takes. Held ones and their time count neither way."""
    with closing(RecordingWindow(scene, folder, Schedule(), size)) as window:
        holds: list[list[float]] = []  # When each frame came, from the keyframe on.
        delays, keyframe_delays, last = [], [], window.core.snapshot
        busy = -sum(sum(member.cpu_times()[:2]) for member in window.family)
        for now in window.turns(seconds(_SECONDS)):
            if (snapshot := window.core.snapshot).live is not window.pane.picture or snapshot.live is last.live:
                continue
            if snapshot.keyframe_us != last.keyframe_us:
                keyframe_delays.append(now - window.origin - snapshot.keyframe_us / 1e6)
                holds.append([now])
            elif holds and snapshot.t_us > last.t_us and not snapshot.held:
                holds[-1].append(now)
                delays.append(now - window.origin - snapshot.t_us / 1e6)
                if len(delays) % _KEPT_EVERY == 0:
                    shown.keep(folder, snapshot.t_us, snapshot.live)
            last = snapshot
        busy += sum(sum(member.cpu_times()[:2]) for member in window.family)
        pane = round(SIZE.width / window.pane.canvas.visible(SIZE)[1])
        window.core.send(CaptureEngine.stop)
        window.wait(lambda: not window.link.take)
        ended = time.perf_counter()
        window.wait(lambda: not window.link.busy)
        verdict_seconds = time.perf_counter() - ended
    gaps = np.concatenate([np.diff(hold) for hold in holds])
    return {
        "frames_per_second": len(gaps) / gaps.sum(),
        "gap_ms": 1000 * gaps.max(),
        "delay_ms": 1000 * float(np.quantile(delays, 0.95)),
        "keyframe_ms": 1000 * max(keyframe_delays),
        "verdict_seconds": verdict_seconds,
        "cores": busy / _SECONDS,
        "pane": pane,
        "computed": str(Size(*last.layers[0].live.shape[::-1])),
    }


def flood(folder: Path) -> dict[str, float]:
    # A virtual machine can be slower to hand out fresh memory than a disk is to write. This gives the take used pages.
    with (ballast := folder / "ballast").open("wb") as file:
        file.writelines(bytes(1 << 20) for _ in range(_BALLAST_MB))
    schedule = Schedule(0.04, period=0.2)
    late: dict[float, float] = {}  # By the time of each command to open.
    with closing(RecordingWindow(FLOOD, folder, schedule)) as window:
        link = window.link
        for _ in window.turns(seconds(8)):
            assert link.take is not None
            os.truncate(ballast, max((_BALLAST_MB - 200 << 20) - link.take.written_bytes, 0))
        assert link.take is not None
        take, rate = link.take.folder, link.take.written_bytes / 8e6
        for _ in range(2):
            window.core.send(CaptureEngine.stop)
        for _ in window.turns(lambda: not link.busy and len(late) >= 500):
            commands = link.status.commands if link.status else []
            late.update({entry.host_s: entry.details["late_s"] for entry in commands if "late_s" in entry.details})
    faults = " ".join(json.loads((take / "take.json").read_text())["verdict"]["faults"])
    slips = (np.array(list(late)) - min(late) + schedule.period / 2) % schedule.period - schedule.period / 2
    return {
        "megabytes_per_second": rate,
        "lost": "lost" in faults or "keep up" in faults or not (take / EVENTS).stat().st_size,
        "late_ms": 1000 * float(np.quantile(list(late.values()), 0.99)),
        "drift_ms": 1000 * float(np.median(slips[-50:]) - np.median(slips[50:100])),
    }


def in_own_process(scene: str, size: Size = WINDOWS[0]) -> dict[str, Any]:
    clip_bytes, most = replay_camera.clip_of(scene).stat().st_size, 0.0
    with TemporaryDirectory(dir="/dev/shm" if scene == FLOOD else None) as folder:  # Faster than any disk.
        command = sys.executable, "-m", "benchmarks.speed.window", scene, folder, *map(str, size)
        with psutil.Popen(command, stdout=subprocess.PIPE) as window:
            while window.poll() is None:
                with suppress(psutil.Error):
                    most = max(most, _gigabytes(window, clip_bytes))
                time.sleep(_MEMORY_EVERY)
            found = json.loads(window.stdout.read()) | {"gigabytes": most}
        return found | (shown.scores(scene, Path(folder), found["pane"]) if scene == "panning" else {})


if __name__ == "__mp_main__":  # The capture process.
    replay_camera.install()
elif __name__ == "__main__":
    scene, folder, size = sys.argv[1], Path(sys.argv[2]), Size(*map(int, sys.argv[3:])) if sys.argv[3:] else WINDOWS[0]
    print(json.dumps(flood(folder) if scene == FLOOD else watch(scene, folder, size)))
