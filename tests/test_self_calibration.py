import numpy as np
import pytest

from capture_app.keyframes.learner import Learner
from capture_app.keyframes.maker import Keyframe, KeyframeMaker
from capture_app.keyframes.photos import PhotoKeyframes
from capture_app.keyframes.refinement import CoveredEdges
from capture_app.keyframes.response import Response
from capture_app.keyframes.tally import Tally
from capture_app.pipeline import Pipeline
from drivers.sim.scene import open_scene
from drivers.sim.sensor import Sensor, SensorModel
from drivers.sim.shoot import iris_curve, shoot
from tests.bench import SIZE


def tally_of(change, threshold, passes=0):
    """The events of a perfect sensor, after `passes` trips up and down."""
    tally, net = Tally(SIZE), np.round(change / threshold)
    tally.counts[:] = np.maximum([-net, net], 0) + passes
    return tally


def test_covering_the_keyframes_edges_reveals_the_threshold_and_the_shadows():
    rng, truth = np.random.default_rng(0), Response(0.33, 0.33, 0.5)
    anchor = np.kron(rng.uniform(-0.3, 5, (12, 20)), np.ones((8, 8))).astype(np.float32)
    edges = CoveredEdges(anchor, Response())
    for passes in range(1, 5):
        cover = 3 + rng.normal(0, 0.2, anchor.shape)
        found = edges.watch(tally_of(cover - truth.linear(anchor), truth.on, passes).counts)
    assert found.on == pytest.approx(truth.on, rel=0.1) and found.shadow == pytest.approx(truth.shadow, abs=0.15)


def test_edges_that_are_bare_again_teach_nothing():
    anchor = np.kron(np.random.default_rng(0).uniform(0, 5, (12, 20)), np.ones((8, 8))).astype(np.float32)
    assert CoveredEdges(anchor, Response()).watch(tally_of(0 * anchor, 0.3, passes=9).counts) == Response()


def test_clipped_highlights_do_not_shrink_the_thresholds():
    maker, light = PhotoKeyframes(1.0), np.full(SIZE.shape, 0.1)
    maker.make(np.uint8(255 * light), Tally(SIZE), 0, 0)
    light[:, :40], light[:, 40:] = 0.6, 4
    motion = tally_of(np.log((light + 0.02) / 0.12), 0.3)
    assert maker.make(np.uint8(255 * light.clip(0, 1)), motion, 1, 1).response.on == pytest.approx(0.28, abs=0.03)


def test_a_correction_outlives_the_next_opening():
    learner, flat = Learner(), np.full(SIZE.shape, 3, np.float32)
    change = np.tile(np.float32([-2, 2]).repeat(80), (96, 1))
    learner.compare(flat, flat + change, tally_of(change, 0.4))
    learner.suggest(Response(0.125, 0.125))
    assert learner.begin(flat)[0].on == pytest.approx(0.19, abs=0.015)


def test_each_pixels_imbalance_is_learnt_from_the_cycles():
    model = SensorModel(mismatch=0.1)
    batches = shoot(SIZE, open_scene("demo", SIZE), iris_curve([0.3, 1.0, 1.7, 2.4]), 2.7, model)
    keyframes = [item for item in Pipeline(SIZE, 1, KeyframeMaker()).run(batches) if isinstance(item, Keyframe)]
    off, on = np.log(Sensor(SIZE, model, np.random.default_rng(0))._mismatch)
    true = (off - on) / 2
    left = [np.std(true - keyframe.imbalance) / np.std(true) for keyframe in keyframes]
    assert left[-1] < left[0] < 0.85 and left[-1] < 0.6
