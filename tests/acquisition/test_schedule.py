import numpy as np
import pytest

from capture_app.acquisition.iris_scheduler import IrisScheduler, IrisState
from capture_app.schema.schedule import Schedule
from drivers.clock import VirtualClock
from drivers.errors import UserError
from drivers.sim.rig import SimulatedRig, Simulation


class Cycling:
    def __init__(self, schedule):
        self.clock, self.notes = VirtualClock(), []
        self.rig = SimulatedRig(Simulation("dark", 32, 32), self.clock)
        self.scheduler = IrisScheduler(self.rig.lens, self.clock, schedule, lambda *note: self.notes.append(note))
        self.rng = np.random.default_rng(0)

    def run(self, until, oversleep=0.0):
        while not until():
            self.clock.sleep(self.scheduler.tick() + self.rng.uniform(0, oversleep))

    def times(self, kind):
        return np.array([host_s for name, host_s, _ in self.notes if name == kind])


def test_late_wakeups_do_not_add_up():
    rig = Cycling(Schedule(period=0.5))
    rig.run(lambda: rig.scheduler.openings == 300, oversleep=0.003)
    lateness = rig.times("opening") - 0.5 * np.arange(300)
    assert np.ptp(lateness) < 0.01


def test_a_change_waits_for_the_next_opening():
    rig = Cycling(Schedule(period=1.0))
    rig.run(lambda: rig.scheduler.openings == 1)
    rig.scheduler.change(Schedule(0.5, 0.5, 2.0))
    rig.run(lambda: rig.scheduler.openings == 3)
    assert np.diff(rig.times("opening")) == pytest.approx([1.0, 2.0], abs=0.005)
    assert [details["position"] for name, _, details in rig.notes if name == "opening"] == [480, 320, 320]
    assert rig.times("schedule") == pytest.approx(rig.times("opening")[1], abs=0.005)


def test_the_iris_dwells_in_the_dark():
    rig = Cycling(Schedule(period=1.0, dwell=0.3))
    rig.run(lambda: rig.scheduler.openings == 3)
    assert rig.times("opening") - rig.times("dark") == pytest.approx(0.31, abs=0.011)


@pytest.mark.parametrize("state", list(IrisState))
def test_parking_leaves_the_iris_open_and_still(state):
    rig = Cycling(Schedule(period=1.0, dwell=0.1))
    rig.run(lambda: rig.scheduler.openings == 1 and rig.scheduler.state is state)
    rig.scheduler.park()
    assert not rig.rig.motor.busy(rig.clock.now())
    assert rig.rig.motor.aperture(rig.clock.now() + 10) == 0.25


@pytest.mark.parametrize(
    ("schedule", "message"),
    [
        (Schedule(aperture=1.5), "A_E must be from 0.01 to 1, not 1.5"),
        (Schedule(aperture=float("nan")), "A_E must be from"),
        (Schedule(speed=0), "v_A must be from 0.03 to 1"),
        (Schedule(period=0.2), "τ must be from 0.361 to 600 s"),
        (Schedule(dwell=-1), "dwell must be from 0 to 2 s"),
    ],
)
def test_impossible_values_are_refused_with_the_range(schedule, message):
    with pytest.raises(UserError, match=message):
        Cycling(schedule)


def test_the_defaults_give_the_papers_ramp():
    assert Schedule().ramp(Cycling(Schedule()).rig.lens.info) == pytest.approx(0.13, abs=0.001)
