"""Records one long simulated take with the preview running and the settings changing, and checks that nothing grew.

python -m benchmarks.soak [MINUTES]
"""

import sys
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from queue import SimpleQueue
from tempfile import TemporaryDirectory
from typing import BinaryIO

import numpy as np
import psutil

from capture_app.acquisition.engine import CaptureEngine
from capture_app.acquisition.recorder import RecordedTake
from capture_app.acquisition.rig import open_rig
from capture_app.acquisition.ring_buffer import RingBuffer
from capture_app.core.preview.feeds import RigFeed
from capture_app.core.preview.worker import Preview
from capture_app.core.warm_up import warm_up
from capture_app.quality.judging import judge_recorded
from capture_app.schema.schedule import Schedule
from capture_app.schema.settings import RigConfig
from capture_app.schema.take import EVENTS
from drivers.cameras.base import Camera
from drivers.formats.evt3 import WRAP_US
from drivers.formats.header import read_header
from drivers.sim.rig import Simulation

_CHANGE_EVERY = 10.0
_JOINING_BYTES = 4096  # At a take's start, the few events whose row or time came earlier are left out.
_MAX_GROWTH = 0.1


def tap(camera: Camera, copy: BinaryIO) -> None:
    read = camera.read

    def tapped(timeout: float) -> bytes:
        copy.write(data := read(timeout))
        return data

    camera.read = tapped  # type: ignore[method-assign]


def matches(take: Path, sent: Path) -> bool:
    with (take / EVENTS).open("rb") as written, sent.open("rb") as original:
        read_header(written)
        written.read(_JOINING_BYTES)
        original.seek(original.read(1 << 26).index(start := written.read(1 << 16)) + len(start))
        return all(chunk == original.read(len(chunk)) for chunk in iter(lambda: written.read(1 << 24), b""))


def usage() -> tuple[float, int, int]:
    process = psutil.Process()
    return process.memory_info().rss / 1e6, process.num_threads(), len(process.open_files())


def main(minutes: float = 30) -> None:
    warm_up(print)
    rng, samples = np.random.default_rng(0), []
    recorded: SimpleQueue[RecordedTake] = SimpleQueue()
    choice = RigConfig("sim", simulation=Simulation(width=320, height=180))
    with TemporaryDirectory() as scratch, (sent := Path(scratch) / "sent").open("wb") as copy:
        with (
            closing(RingBuffer(capacity=1 << 24)) as ring,
            open_rig(choice) as rig,
            closing(CaptureEngine(rig, Schedule(), (), ring, on_recorded=recorded.put)) as engine,
        ):
            tap(rig.camera, copy)
            engine.start()
            preview = Preview(lambda: RigFeed(RingBuffer(ring.name), engine.status, ()), "compact")
            take, end = engine.record(Path(scratch)), rig.clock.now() + 60 * minutes
            while rig.clock.now() < end and engine.status().takes[-1].recording:
                time.sleep(_CHANGE_EVERY)
                engine.set_schedule(Schedule(rng.uniform(0.3, 0.5), rng.uniform(0.6, 1), rng.uniform(2, 6)))
                settings = rig.camera.info.settings
                engine.configure_camera(
                    replace(settings, biases=settings.biases | {"bias_diff_on": int(rng.integers(20))})
                )
                samples.append(usage())
            engine.stop()
            verdict = judge_recorded(recorded.get())
            preview.stop()
            preview.thread.join()
        copy.flush()
        same, size = matches(take, sent), (take / EVENTS).stat().st_size
    quarters = np.array_split(np.array(samples), 4)
    early, late = quarters[1].max(axis=0), quarters[3].max(axis=0)
    wraps = verdict.seconds * 1e6 // WRAP_US
    print(f"{verdict.seconds / 60:.1f} minutes, {len(verdict.openings)} openings, {wraps:.0f} wraps.")
    print(f"{verdict}\n{size:,} bytes on disk, {'the same as' if same else 'NOT the same as'} those sent.")
    for name, before, after in zip(("MB", "threads", "open files"), early, late, strict=True):
        print(f"Most {name}: {before:.0f} in the second quarter, {after:.0f} in the last.")
    grew = late[0] > (1 + _MAX_GROWTH) * early[0] or (late[1:] > early[1:]).any()
    sys.exit(int(grew or not same or not verdict.good or preview.failed))


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
