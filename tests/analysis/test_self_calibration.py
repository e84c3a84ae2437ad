from itertools import islice

import cv2
import numpy as np
import pytest

from benchmarks.self_calibration import gains, shots
from capture_app.analysis.keyframes.contrast_thresholds import ANY_SENSOR, FIRST_GUESS, ContrastThresholds
from capture_app.analysis.keyframes.event_counts import EventCountImage
from capture_app.analysis.keyframes.from_frames import FrameKeyframeMaker
from capture_app.analysis.keyframes.maker import Keyframe, KeyframeMaker
from capture_app.analysis.keyframes.threshold_fit import OccludedEdges
from capture_app.analysis.pipeline import AperturePipeline
from capture_app.analysis.sensor_model import ThresholdEstimator
from capture_app.reconstruction.integrator.flow_correction import FlowCorrector
from capture_app.storage.source import Source
from drivers.sim.scene import open_scene
from drivers.sim.sensor import Sensor, SensorModel
from drivers.sim.shoot import iris_curve, shoot
from tests.bench import SIZE


def counts_of(change, threshold, passes=0):
    """The events of a perfect sensor, after `passes` trips up and down."""
    count_image, net = EventCountImage(SIZE), np.round(change / threshold)
    count_image.counts[:] = np.maximum([-net, net], 0) + passes
    return count_image


def test_covering_the_keyframes_edges_reveals_the_threshold_and_the_shadows():
    rng, truth = np.random.default_rng(0), ContrastThresholds(0.33, 0.33, 0.5)
    anchor = np.kron(rng.uniform(-0.3, 5, (12, 20)), np.ones((8, 8))).astype(np.float32)
    edges = OccludedEdges(anchor, FIRST_GUESS._replace(shadow_sigma=ANY_SENSOR.shadow_sigma))
    for passes in range(1, 5):
        cover = 3 + rng.normal(0, 0.2, anchor.shape)
        found = edges.watch(counts_of(cover - truth.linear(anchor), truth.on, passes).counts)
    assert found.on == pytest.approx(truth.on, rel=0.1) and found.shadow == pytest.approx(truth.shadow, abs=0.15)


def test_edges_that_are_bare_again_teach_nothing():
    anchor = np.kron(np.random.default_rng(0).uniform(0, 5, (12, 20)), np.ones((8, 8))).astype(np.float32)
    assert OccludedEdges(anchor, FIRST_GUESS).watch(counts_of(0 * anchor, 0.3, passes=9).counts) == ContrastThresholds()


def test_clipped_highlights_do_not_shrink_the_thresholds():
    maker, light = FrameKeyframeMaker(1.0), np.full(SIZE.shape, 0.1)
    maker.make(np.uint8(255 * light), EventCountImage(SIZE), 0, 0)
    light[:, :40], light[:, 40:] = 0.6, 4
    motion = counts_of(np.log((light + 0.02) / 0.12), 0.3)
    unclipped = np.log(0.62 / 0.12) / motion.counts[1, 0, 0]
    found = maker.make(np.uint8(255 * light.clip(0, 1)), motion, 1, 1).thresholds
    assert found.on == pytest.approx(unclipped, abs=0.03)


def test_a_correction_outlives_the_next_opening():
    threshold_estimator, flat = ThresholdEstimator(), np.full(SIZE.shape, 3, np.float32)
    change = np.tile(np.float32([-2, 2]).repeat(80), (96, 1))
    threshold_estimator.compare(flat, flat + change, counts_of(change, 0.4))
    threshold_estimator.suggest(ContrastThresholds(0.125, 0.125))
    assert threshold_estimator.begin(flat)[0].on == pytest.approx(0.19, abs=0.015)


@pytest.mark.parametrize("seed", range(3))
def test_a_hold_that_ends_where_it_began_leaves_the_gain_as_uncertain_as_it_was(seed):
    rng, estimator, motion = np.random.default_rng(seed), ThresholdEstimator(), EventCountImage(SIZE)
    scene = cv2.GaussianBlur(rng.normal(3, 8, SIZE.shape).astype(np.float32), (0, 0), 3)
    motion.counts[:] = rng.integers(10, 30, SIZE.shape) + rng.integers(0, 4, motion.counts.shape)
    estimator.compare(scene, scene + rng.normal(0, 0.05, SIZE.shape).astype(np.float32), motion)
    assert estimator.estimate.thresholds[:2] == pytest.approx(FIRST_GUESS.thresholds[:2], rel=0.02)
    assert estimator.estimate.gain_sigma > 0.9 * FIRST_GUESS.gain_sigma


def test_a_real_change_narrows_the_estimate():
    estimator, flat = ThresholdEstimator(), np.full(SIZE.shape, 3, np.float32)
    change = np.tile(np.float32([-2, 2]).repeat(80), (96, 1))
    estimator.compare(flat, flat + change, counts_of(change, 0.4))
    assert estimator.estimate.gain_sigma < FIRST_GUESS.gain_sigma / 3


def test_shots_that_return_lose_nothing_to_self_calibration(model):
    for kind, shot in islice(shots(4, seed=5, holds=[1.0]), 2, None):
        assert "return" in kind and min(gains(model, shot)) > -0.3


def test_another_simulators_hand_held_hold_keeps_its_thresholds(data, model):
    source = Source(data / "rig/hand.raw")
    items = AperturePipeline(source.size, 1, KeyframeMaker(model.denoise)).run(source.packets())
    first, last = (item for item in items if isinstance(item, Keyframe))
    assert last.thresholds[:2] == pytest.approx(first.thresholds[:2], rel=0.25)


def test_each_pixels_imbalance_is_learnt_from_the_cycles():
    model = SensorModel(mismatch=0.1)
    packets = shoot(SIZE, open_scene("demo", SIZE), iris_curve([0.3, 1.0, 1.7, 2.4]), 2.7, model)
    keyframes = [item for item in AperturePipeline(SIZE, 1, KeyframeMaker()).run(packets) if isinstance(item, Keyframe)]
    off, on = np.log(Sensor(SIZE, model, np.random.default_rng(0))._mismatch)
    true = (off - on) / 2
    left = [np.std(true - keyframe.imbalance) / np.std(true) for keyframe in keyframes]
    assert left[-1] < left[0] < 0.85 and left[-1] < 0.6


def test_long_motion_corrects_a_wrong_lean_and_a_change_of_light_does_not():
    threshold_estimator, flat = ThresholdEstimator(), np.full(SIZE.shape, 3, np.float32)
    threshold_estimator.begin(flat)
    assert threshold_estimator.watch(counts_of(flat / 3, 0.25), 200_000).on == pytest.approx(0.25, rel=0.01)
    motion = EventCountImage(SIZE)
    motion.counts[:] = np.random.default_rng(0).poisson([[[60]], [[45]]], motion.counts.shape)
    found = threshold_estimator.watch(motion, 400_000)
    assert found.on / found.off == pytest.approx(60 / 45, rel=0.02)


def tracked(scene_at):
    """Returns what is left of the pixels' own errors after two seconds, and their mean."""
    errors = np.random.default_rng(0).normal(0, 0.2, SIZE.shape).astype(np.float32)
    tracker = FlowCorrector(scene_at(0) + errors, 0)
    for step in range(1, 9):
        tracker.correct(scene_at(step) + errors, errors, step * 250_000)
    return errors.std() / 0.2, errors.mean()


WALL = cv2.GaussianBlur(np.random.default_rng(1).normal(0, 8, (96, 300)).astype(np.float32), (0, 0), 3)


def test_a_pan_wipes_the_pixels_errors_out_but_not_a_change_of_light():
    left, mean = tracked(lambda step: WALL[:, 5 * step :][:, :160] + np.float32(0.2 * step))
    assert left < 0.75 and abs(mean) < 0.05


def test_things_that_pass_a_still_camera_leave_the_keyframe_alone():
    def scene_at(step):
        scene = WALL[:, :160].copy()
        scene[30:60, 10 * step :][:, :30] = WALL[:30, -30:]
        return scene

    assert tracked(scene_at) == tracked(lambda _: WALL[:, :160])
