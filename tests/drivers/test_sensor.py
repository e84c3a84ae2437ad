import numpy as np
import pytest

from drivers.formats.events import Events, Size
from drivers.sim.sensor import STEP_US, Sensor, SensorModel

SIZE = Size(32, 32)
QUIET = {"noise_hz": 0, "dark_noise_hz": 0, "hot_share": 0}


def events_of(light, steps, **model):
    sensor, gain = Sensor(SIZE, SensorModel(**QUIET | model), np.random.default_rng(0)), np.ones(32, np.float32)
    scenes = (np.full(SIZE.shape, light(step), np.float32) for step in range(steps))
    return Events.join([sensor.step(scene, gain, step * STEP_US) for step, scene in enumerate(scenes)])


def swinging(step):
    return np.exp(np.sin(step / 2))


def test_a_refractory_time_may_outlast_a_step():
    events = events_of(swinging, 100, refractory_us=5000)
    times = events.t[(events.x == 3) & (events.y == 3)]
    assert len(times) > 10 and np.diff(times).min() >= 4990


def test_a_pixel_that_waited_for_the_readout_is_not_left_blind():
    events = events_of(lambda step: swinging(step) if step < 100 else 1 + 9 * (step >= 150), 200, readout_hz=100)
    late = events[events.t >= 150 * STEP_US]
    assert len(set(zip(late.x, late.y, strict=True))) == SIZE.pixels


def test_leak_and_dropped_events_have_their_rates():
    leaked = events_of(lambda _: 1, 2000, leak_hz=2)
    assert leaked.p.all() and len(leaked) / SIZE.pixels == pytest.approx(8, abs=1)
    assert len(events_of(swinging, 50, drop_share=0.3)) / len(events_of(swinging, 50)) == pytest.approx(0.7, abs=0.03)
