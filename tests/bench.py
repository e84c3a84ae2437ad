"""The simulated rig on a virtual clock, and other things that several test files use."""

import time
from dataclasses import replace
from pathlib import Path

import evt3
import numpy as np

from capture_app.acquisition.engine import CaptureEngine
from capture_app.acquisition.rig import RigDevices
from capture_app.acquisition.ring_buffer import RingBuffer
from capture_app.core.controller_runner import ControllerRunner, sender
from capture_app.quality.judging import judge_recorded
from capture_app.schema.labels import Labels
from capture_app.schema.schedule import Schedule
from drivers.clock import VirtualClock
from drivers.formats.events import Events, Size
from drivers.formats.files import EventFile
from drivers.sim.rig import SimulatedRig, Simulation

SIZE = Size(160, 96)
RELEASED = Path(__file__).parent / "fixtures/released"
FORMAT_1 = Path(__file__).parent / "fixtures/format_1"
FORMAT_2 = Path(__file__).parent / "fixtures/format_2"


class Bench:
    def __init__(
        self, schedule=None, calibrations=(), sensor=None, settings=None, real_lens=False, watched=False, **simulation
    ):
        self.clock = VirtualClock()
        simulation = Simulation(**SIZE._asdict() | simulation)
        self.rig = SimulatedRig(simulation, self.clock, settings, sensor)
        self.rig.lens.info = replace(self.rig.lens.info, backend="lensconnect" if real_lens else "sim")
        rig = RigDevices(self.rig.camera, self.rig.lens, self.clock, simulation)
        self.ring = RingBuffer(capacity=1 << 24) if watched else None
        self._recorded = []
        self.engine = CaptureEngine(
            rig, schedule or Schedule(), calibrations, self.ring, idle_minutes=0.05, on_recorded=self._recorded.append
        )
        self.send, self._controller = sender(self.engine), None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.engine.close()
        for take in self._recorded:
            judge_recorded(take)
        if self.ring:
            self.ring.close()

    def run(self, seconds=60, until=lambda: False):
        end = self.clock.now() + seconds
        while self.clock.now() < end and not until():
            self.engine.step()

    def run_controller(self, controller, seconds=300, until=lambda: False, **options):
        if controller is not self._controller:
            self._controller, self.runner = controller, ControllerRunner(self.engine, self.ring, controller, **options)
        end = self.clock.now() + seconds
        while self.clock.now() < end and not (controller.done or until()):
            self.run(0.03)
            self.runner.turn()

    def finish_take(self):
        self.run(until=lambda: not self.engine.status().takes[-1].recording)
        self.engine.join_takes()
        return replace(self.engine.status().takes[-1], verdict=judge_recorded(self._recorded.pop()))

    def record(self, parent, cycles, **labels):
        self.engine.record(parent, cycles, Labels(**labels))
        return self.finish_take()


def until(condition):
    while not condition():
        time.sleep(0.01)


def read_events(path, **options):
    return Events.join([packet.events for packet, _ in EventFile(path).read(**options)])


def peer_events(path):
    events = evt3.decode_file(str(path))
    return Events(*(np.asarray(column) for column in (events.t, events.x, events.y, events.p)))


def assert_same(actual, expected):
    for ours, theirs in zip(actual.columns, expected.columns, strict=True):
        np.testing.assert_array_equal(ours, theirs)


def held_open(truth):
    """Which of rig/sample.npz's frames are scored."""
    holds = zip(truth["open_end_t"] + 40_000, truth["close_t"][1:], strict=False)
    return np.any([(truth["frame_t"] >= start) & (truth["frame_t"] <= end) for start, end in holds], axis=0)
