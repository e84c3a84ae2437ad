"""Times the guided set-up's steps on the simulated rig's own clock, from a defocused and uncalibrated start.

python -m benchmarks.guided_setup [WIDTH HEIGHT]
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from capture_app.acquisition.engine import CaptureEngine
from capture_app.acquisition.recorder import RecordedTake
from capture_app.acquisition.rig import RigDevices
from capture_app.acquisition.ring_buffer import RingBuffer
from capture_app.calibration.hot_pixels import measure_hot_pixels
from capture_app.calibration.iris import measure_iris
from capture_app.core.controller_runner import ControllerRunner, sender
from capture_app.quality.judging import judge_recorded
from capture_app.schema.drift import DriftCalibration
from capture_app.schema.schedule import Schedule
from capture_app.tuning.autofocus import Autofocus
from capture_app.tuning.controller import ScheduleController
from capture_app.tuning.drift_measurement import DriftMeasurement
from capture_app.tuning.sweep import Sweep
from drivers.cameras.base import CameraSettings
from drivers.clock import VirtualClock
from drivers.lenses.base import IrisTravel
from drivers.sim.rig import SimulatedRig, Simulation


class Session:
    """Each connection starts from what the steps before it found."""

    def __init__(self, simulation: Simulation) -> None:
        self.simulation, self.clock = simulation, VirtualClock()
        self.settings, self.schedule = CameraSettings(), Schedule()
        self.travel: IrisTravel | None = None
        self.drift: list[DriftCalibration] = []
        self.takes: list[RecordedTake] = []
        self._told = 0.0

    def devices(self, scene: str = "demo") -> RigDevices:
        rig = SimulatedRig(replace(self.simulation, scene=scene), self.clock, self.settings)
        rig.lens.info = replace(rig.lens.info, travel=self.travel or rig.lens.info.travel)
        return RigDevices(rig.camera, rig.lens, self.clock, self.simulation)

    @contextmanager
    def engine(self, scene: str = "demo") -> Iterator[tuple[CaptureEngine, Callable[[ScheduleController], None]]]:
        def run(controller: ScheduleController) -> None:
            runner = ControllerRunner(engine, ring, controller)
            while not controller.done:
                due = self.clock.now() + 0.03
                while self.clock.now() < due:
                    engine.step()
                runner.turn()
            self.tell(controller.message)

        with closing(RingBuffer()) as ring:
            engine = CaptureEngine(self.devices(scene), self.schedule, self.drift, ring, on_recorded=self.takes.append)
            with closing(engine):
                yield engine, run

    def tell(self, result: object) -> None:
        print(f"{self.clock.now() - self._told:4.0f} s  {result}", flush=True)
        self._told = self.clock.now()


def main(width: int = Simulation.width, height: int = Simulation.height) -> None:
    session = Session(Simulation(width=width, height=height, uncalibrated=True, focus=800))
    session.tell(iris := measure_iris(session.devices(), lambda _: None))
    session.travel = iris.travel
    session.tell(hot := measure_hot_pixels(session.devices(), lambda _: None))
    session.settings = replace(session.settings, masked=tuple(hot.pixels))
    with session.engine() as (engine, run):
        run(focus := Autofocus(sender(engine)))
        run(sweep := Sweep(sender(engine)))
    assert focus.position is not None and sweep.best
    best, period = sweep.best.setting, sweep.period or session.schedule.period
    session.simulation = replace(session.simulation, focus=focus.position)
    session.settings = replace(session.settings, biases={"bias_diff_on": best.bias_diff_on})
    session.schedule = Schedule(best.aperture, best.speed, period, best.dwell)
    with session.engine("white") as (engine, run):
        run(drift := DriftMeasurement(sender(engine)))
    assert drift.calibration
    session.drift.append(drift.calibration)
    with TemporaryDirectory() as folder:
        with session.engine() as (engine, _):
            engine.record(Path(folder), 1)
            while engine.status().takes[-1].recording:
                engine.step()
        session.tell(judge_recorded(session.takes[0]))
    print(f"{session.clock.now():4.0f} s in all")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
