"""The real window on a camera that replays a clip, while it records. Each run is a process of its own.

python -m benchmarks.speed.window SCENE FOLDER
"""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil

from benchmarks.speed import replay_camera
from benchmarks.speed.replay_camera import FLOOD
from capture_app.acquisition.engine import CaptureEngine
from capture_app.schema.schedule import Schedule
from capture_app.schema.settings import RigConfig, Settings
from capture_app.schema.take import EVENTS

_SECONDS = 17  # Four openings.
_BALLAST_MB = 3800
_PATIENCE = 120


def seconds(length: float) -> Callable[[], bool]:
    end = time.perf_counter() + length
    return lambda: time.perf_counter() > end


class RecordingWindow:
    """Construction returns once a take is being recorded. Close it when done."""

    def __init__(self, scene: str, folder: Path, schedule: Schedule) -> None:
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
        """Of all processes, less the clip, which a real camera would not hold. Shared pages count once."""
        sizes = (member.memory_full_info() for member in self.family)
        return (sum(getattr(size, "pss", size.uss) for size in sizes) - self._clip_bytes) / 1e9

    def close(self) -> None:
        self._host.close()
        self.core.close()


def watch(scene: str, folder: Path) -> dict[str, float]:
    with closing(RecordingWindow(scene, folder, Schedule())) as window:
        frames, delays, keyframe_delays, shown = [], [], [], window.core.snapshot
        busy = -sum(sum(member.cpu_times()[:2]) for member in window.family)
        for now in window.turns(seconds(_SECONDS)):
            if (snapshot := window.core.snapshot).live is window.pane.picture:
                if snapshot.t_us != shown.t_us:
                    frames.append(now)
                    delays.append(now - window.origin - snapshot.t_us / 1e6)
                if snapshot.keyframe is not shown.keyframe:
                    keyframe_delays.append(now - window.origin - snapshot.keyframe_us / 1e6)
                shown = snapshot
        busy += sum(sum(member.cpu_times()[:2]) for member in window.family)
        gigabytes, cycles = window.gigabytes(), shown.cycles
        window.core.send(CaptureEngine.stop)
        window.core.send(CaptureEngine.stop)

    def iris_open(now: float) -> bool:
        t_us = (now - window.origin) * 1e6
        return any(cycle.motion_t_us <= t_us < (cycle.close_t_us or np.inf) for cycle in cycles)

    gaps = [later - now for now, later in pairwise(frames) if iris_open(later)]
    return {
        "frames_per_second": len(frames) / _SECONDS,
        "gap_ms": 1000 * max(gaps, default=np.inf),
        "long_gaps": sum(gap > 0.05 for gap in gaps) / max(len(gaps), 1),
        "delay_ms": 1000 * float(np.quantile(delays, 0.95)) if delays else np.inf,
        "keyframe_ms": 1000 * max(keyframe_delays, default=np.inf),
        "keyframes": len(keyframe_delays),
        "gigabytes": gigabytes,
        "cores": busy / _SECONDS,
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


def in_own_process(scene: str) -> dict[str, float]:
    with TemporaryDirectory(dir="/dev/shm" if scene == FLOOD else None) as folder:  # Faster than any disk.
        return json.loads(subprocess.check_output([sys.executable, "-m", "benchmarks.speed.window", scene, folder]))


if __name__ == "__mp_main__":  # The capture process.
    replay_camera.install()
elif __name__ == "__main__":
    print(json.dumps(flood(Path(sys.argv[2])) if sys.argv[1] == FLOOD else watch(sys.argv[1], Path(sys.argv[2]))))
