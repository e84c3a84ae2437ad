"""The real window on a camera that replays a clip, while it records. Each run is a process of its own.

python -m benchmarks.speed.window SCENE FOLDER
"""

import json
import os
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import psutil

from benchmarks.speed.clips import SIZE, cycle, looped
from capture_app.acquisition import rig
from capture_app.acquisition.engine import CaptureEngine
from drivers.cameras.base import BIAS_RANGES, CameraInfo, CameraSettings

FLOOD = "flood"  # Closings and openings without a pause, played faster than they happened.

_FLOOD_BYTES_PER_SECOND = 420e6
_FLOOD_HIGHS = range(42, 104)
_BALLAST_MB = 3800
_STARTED = "AE2VID_BENCHMARK_STARTED"


class ReplayCamera:
    temperature, overflows = None, 0

    def __init__(self, scene: str) -> None:
        self.info = CameraInfo("replay", "Replay", "0", *SIZE, CameraSettings(), BIAS_RANGES, {})
        self._flood = scene == FLOOD
        self._parts = looped(cycle("objects"), _FLOOD_HIGHS) if self._flood else looped(cycle(scene))
        next(self._parts)
        self._started, self._sent = 0.0, 0

    def read(self, timeout: float) -> bytes:
        t_us, data = next(self._parts)
        if not self._started:
            self._started = time.perf_counter()
            Path(os.environ[_STARTED]).write_text(str(self._started))
        self._sent += len(data)
        due = self._sent / _FLOOD_BYTES_PER_SECOND if self._flood else t_us / 1e6
        time.sleep(max(self._started + due - time.perf_counter(), 0))
        return data

    def configure(self, settings: CameraSettings) -> None:
        pass

    def finish(self) -> bytes:
        return b""

    def close(self) -> None:
        pass


def watch(scene: str, folder: Path) -> dict[str, float]:
    import numpy as np
    from PySide6.QtCore import QEventLoop, QTimer
    from PySide6.QtWidgets import QApplication

    from capture_app.core.capture_core import CaptureCore
    from capture_app.gui.launch import WindowHost
    from capture_app.schema.schedule import Schedule
    from capture_app.schema.settings import Settings
    from capture_app.schema.take import EVENTS

    os.environ[_STARTED] = str(folder / "started")
    # A virtual machine can be slower to hand out fresh memory than a disk is to write. This gives the take used pages.
    with (ballast := folder / "ballast").open("wb") as file:
        file.writelines(bytes(1 << 20) for _ in range(_BALLAST_MB * (scene == FLOOD)))
    app = QApplication([])
    schedule = Schedule(0.04, period=0.2) if scene == FLOOD else Schedule()
    core = CaptureCore(Settings(recordings=folder, schedule=schedule), rig.RigConfig("metavision", "sim"), "compact")
    core.show_rig()
    shell = WindowHost(app, core)
    link, pane = core.link, shell.window.viewer.main
    assert link is not None

    def turns(done: Callable[[], object]) -> Iterator[float]:
        (timer := QTimer()).start(50)
        while not done():
            app.processEvents(QEventLoop.ProcessEventsFlag.WaitForMoreEvents)
            yield time.perf_counter()
        timer.stop()

    def seconds(length: float) -> Callable[[], bool]:
        end = time.perf_counter() + length
        return lambda: time.perf_counter() > end

    list(turns(lambda: core.preview and core.preview.feed))
    list(turns(seconds(1 if scene == FLOOD else 6)))
    origin, figures = float((folder / "started").read_text()), {}
    late: dict[float, float] = {}  # By the time of each command to open.
    core.record_or_stop()
    list(turns(lambda: link.take and link.take.written_bytes))
    times, delays, keyframe_delays, shown = [], [], [], core.snapshot
    for now in turns(seconds(8 if scene == FLOOD else 21)):
        times.append(now)
        if scene == FLOOD and link.take:
            os.truncate(ballast, max((_BALLAST_MB - 200 << 20) - link.take.written_bytes, 0))
        if (snapshot := core.snapshot).live is pane.picture:
            delays += [now - origin - snapshot.t_us / 1e6] * (snapshot.t_us != shown.t_us)
            if snapshot.keyframe is not shown.keyframe:
                keyframe_delays.append(now - origin - snapshot.keyframe_us / 1e6)
            shown = snapshot
    assert link.take is not None
    take, figures["megabytes_per_second"] = link.take.folder, link.take.written_bytes / (times[-1] - times[0]) / 1e6
    family = [psutil.Process(), *psutil.Process().children()]
    if sys.platform == "linux":
        figures["gigabytes"] = (sum(member.memory_full_info().pss for member in family) - cycle_bytes(scene)) / 1e9
    for _ in range(2):
        core.send(CaptureEngine.stop)
    for _ in turns(lambda: not link.busy and (scene != FLOOD or len(late) >= 500)):
        commands = link.status.commands if link.status else []
        late.update({entry.host_s: entry.details["late_s"] for entry in commands if "late_s" in entry.details})
    if scene == FLOOD:
        faults = " ".join(json.loads((take / "take.json").read_text())["verdict"]["faults"])
        figures["lost"] = "lost" in faults or "keep up" in faults or not (take / EVENTS).stat().st_size
        figures["late_ms"] = 1000 * float(np.quantile(list(late.values()), 0.99))
        slips = (np.array(list(late)) - min(late) + schedule.period / 2) % schedule.period - schedule.period / 2
        figures["drift_ms"] = 1000 * float(np.median(slips[-50:]) - np.median(slips[50:100]))
    else:
        figures["frames_per_second"] = len(delays) / (times[-1] - times[0])
        figures["delay_ms"] = 1000 * float(np.quantile(delays, 0.95))
        figures["keyframe_ms"], figures["worst_ms"] = 1000 * np.quantile(keyframe_delays, [0.5, 1])
    figures["stall_ms"] = 1000 * float(np.diff(times).max())
    shell.close()
    core.close()
    return figures


def cycle_bytes(scene: str) -> int:
    """What the replaying camera holds in memory, which a real one would not."""
    return cycle("objects" if scene == FLOOD else scene).stat().st_size


if __name__ == "__mp_main__":  # The capture process.
    rig._open_attached = lambda choice: ReplayCamera(sys.argv[1])
elif __name__ == "__main__":
    print(json.dumps(watch(sys.argv[1], Path(sys.argv[2]))))
