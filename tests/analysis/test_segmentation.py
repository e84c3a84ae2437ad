from dataclasses import replace

import numpy as np
import pytest

from capture_app.analysis.segmentation.segmenter import Phase, Segmenter
from drivers.formats.events import Size
from drivers.sim.optics import Optics
from drivers.sim.scene import Sprite, Stage, Sway, disc, open_scene
from drivers.sim.sensor import SensorModel
from drivers.sim.shoot import iris_curve, shoot
from tests.bench import SIZE

OPENINGS = [0.5, 1.5]
ALWAYS_OPEN = iris_curve([])


def backdrop(size=SIZE):
    return open_scene("demo", size).render(0).copy()


def panning(period=2.0):
    return Stage(SIZE, backdrop(Size(400, 200)), pan=Sway((120, 50), (110, 40), (period, 1.7 * period)))


def hand(period):
    path = Sway((20, -12), (170, 0), (period, 1), (-np.pi / 2, 0))
    return Stage(SIZE, backdrop(), [disc(np.full((8, 8), 0.01, np.float32), 120, path)])


class Flicker:
    def __init__(self):
        self.picture = backdrop()

    def render(self, t):
        return self.picture * np.float32(1 + 0.5 * np.sin(2 * np.pi * 100 * t))


def segment(scene=None, iris=None, seconds=2.0, start_us=0, **rig):
    segmenter, changes = Segmenter(SIZE), []
    for packet in shoot(SIZE, scene or open_scene("demo", SIZE), iris or iris_curve(OPENINGS), seconds, **rig):
        changes += segmenter.feed(replace(packet, events=packet.events.split(start_us)[1]))
    segmenter.finish()
    return segmenter.cycles, changes


@pytest.mark.parametrize(
    "case",
    [
        pytest.param({}, id="default"),
        pytest.param({"model": SensorModel(trail_us=100_000)}, id="one event per pixel"),
        pytest.param({"model": SensorModel(on_threshold=0.15, off_threshold=0.15)}, id="over twenty"),
        pytest.param({"model": SensorModel(noise_hz=1, dark_noise_hz=3, hot_share=0.002)}, id="noisy"),
        pytest.param({"model": SensorModel(readout_hz=90)}, id="saturated"),
        pytest.param({"optics": Optics(light=0.3)}, id="dim"),
        pytest.param({"scene": panning(6.0)}, id="panning"),
        pytest.param({"scene": hand(1.85)}, id="behind a hand"),
        pytest.param({"scene": Flicker()}, id="mains light"),
        pytest.param({"scene": open_scene("white", SIZE)}, id="white board"),
    ],
)
def test_phases_lie_near_the_truth(case):
    cycles, _ = segment(**case)
    assert len(cycles) == 2
    for cycle, opening in zip(cycles, OPENINGS, strict=True):
        assert -0.015 <= cycle.open_t_us / 1e6 - opening <= 0.03
        assert -0.04 <= cycle.motion_t_us / 1e6 - (opening + 0.13) <= 0.15
    assert -0.03 <= cycles[0].close_t_us / 1e6 - (OPENINGS[1] - 0.13) <= 0.08
    assert cycles[1].close_t_us is None


@pytest.mark.parametrize(
    ("start", "found"), [(0.42, 2), (0.495, 2), (0.51, 2), (0.56, 1), (0.6, 1), (0.66, 1), (1.0, 1)]
)
def test_a_file_may_start_in_any_phase(start, found):
    cycles, _ = segment(start_us=round(start * 1e6))
    assert len(cycles) == found
    assert cycles[-1].open_t_us == pytest.approx(1.51e6, abs=20_000)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("settled", [True, False], ids=["cut from a longer one", "pixels start from the open level"])
def test_a_file_that_begins_in_a_slow_closing_keeps_its_first_opening(seed, settled):
    rng, size = np.random.default_rng(seed), Size(64, 40)
    ramp, dwell = rng.uniform(0.5, 0.9), rng.uniform(0, 0.1)
    start, opening = 0.05 + rng.uniform(0.3, 0.95) * ramp, 0.05 + ramp + dwell
    curve, segmenter = iris_curve([opening], ramp, dwell), Segmenter(size)
    iris = curve if settled else lambda t: curve(t if t > start else 0)
    for packet in shoot(size, open_scene("demo", size), iris, opening + ramp + 0.3, seed=seed):
        segmenter.feed(replace(packet, events=packet.events.split(round(start * 1e6))[1]))
    assert [cycle.open_t_us / 1e6 for cycle in segmenter.cycles] == pytest.approx([opening], abs=0.03 + 0.1 * ramp)


def test_an_opening_needs_no_closing_before_it():
    cycles, _ = segment(iris=lambda t: 0.25 * np.clip((t - 0.6) / 0.13, 0, 1), seconds=1.2)
    assert [cycle.prior_close_t_us for cycle in cycles] == [None]
    assert 0.585e6 < cycles[0].open_t_us < 0.66e6


@pytest.mark.parametrize(("ramp", "dwell"), [(1.0, 0.0), (4.2, 0.0), (0.13, 2.0), (0.04, 0.0)])
def test_slow_fast_and_dwelling_irises(ramp, dwell):
    first = 0.3 + ramp + dwell
    openings = [first, first + 2 * ramp + dwell + 0.6]
    cycles, _ = segment(iris=iris_curve(openings, ramp, dwell), seconds=openings[1] + ramp + 0.5)
    assert [cycle.open_t_us / 1e6 for cycle in cycles] == pytest.approx(openings, abs=0.03 + 0.1 * ramp)


@pytest.mark.parametrize(
    "case",
    [
        pytest.param({"scene": panning()}, id="fast pan"),
        pytest.param({"scene": hand(2.0)}, id="hand"),
        pytest.param({"scene": hand(0.6)}, id="fast hand"),
        pytest.param({"scene": Flicker()}, id="mains light"),
        pytest.param(
            {"scene": open_scene("white", SIZE), "model": SensorModel(noise_hz=1, noise_on_share=1)}, id="leak"
        ),
    ],
)
def test_other_things_are_not_openings(case):
    cycles, changes = segment(iris=ALWAYS_OPEN, seconds=3, **case)
    assert cycles == []
    cycles, changes = segment(iris=iris_curve([0.2]), seconds=3.4, **case)
    assert len(cycles) == 1
    changes = [change for change in changes if change.t_us >= cycles[0].motion_t_us]
    ends = [*(change.t_us for change in changes[1:]), 3.4e6]
    held = sum(
        end - change.t_us for change, end in zip(changes, ends, strict=False) if change.phase is not Phase.MOTION
    )
    assert held < 0.25 * 3e6


@pytest.mark.parametrize("trail_us", [0, 100_000])
@pytest.mark.parametrize("period", [0.6, 2.0])
def test_a_card_pulled_across_the_view_is_not_an_opening(period, trail_us):
    black = np.full((200, 400), 0.01, np.float32)
    card = Sprite(black, np.ones_like(black), Sway((100, -50), (130, 0), (period, 1), (-np.pi / 2, 0)))
    assert segment(Stage(SIZE, backdrop(), [card]), ALWAYS_OPEN, model=SensorModel(trail_us=trail_us))[0] == []


@pytest.mark.parametrize("dimmed", [0.8, 0.6])
def test_a_blinking_lamp_is_not_an_opening(dimmed):
    cycling = iris_curve([0.3])
    cycles, changes = segment(iris=lambda t: cycling(t) * (dimmed if 1.0 < t < 1.1 else 1))
    assert len(cycles) == 1 and cycles[0].close_t_us is None and changes[-1].t_us < 1.3e6


def test_a_closing_without_an_opening_is_reported_and_then_given_up():
    cycling = iris_curve(OPENINGS)
    cycles, changes = segment(iris=lambda t: cycling(min(t, 1.5)), seconds=6)
    assert len(cycles) == 1 and cycles[0].close_t_us == pytest.approx(1.38e6, abs=20_000)
    assert changes[-1].phase is Phase.MOTION and not changes[-1].opened
