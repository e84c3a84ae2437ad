from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest

from benchmarks.quality import score, scores_of, unseen_photos
from capture_app.analysis.frame_pipeline import FramePipeline, ReferenceFrame
from capture_app.analysis.keyframes.maker import Keyframe, KeyframeMaker
from capture_app.analysis.pipeline import AperturePipeline, frame_times
from capture_app.reconstruction.flow_filter import bands
from capture_app.reconstruction.flow_filter.warp import warp
from capture_app.reconstruction.frame import Frame, to_grey
from capture_app.reconstruction.method import load_method
from capture_app.reconstruction.render import frames_of
from drivers.formats.events import Size
from drivers.sim.scene import Stage, Sway, open_scene
from drivers.sim.sensor import SensorModel
from drivers.sim.shoot import iris_curve, shoot
from models.training.scenes import random_shot
from tests.bench import SIZE

EARLIER_BUNDLE = Path(__file__).parents[1] / "fixtures/format_1/bundle"


def panning_scene():
    backdrop = open_scene("demo", Size(SIZE.width + 124, SIZE.height + 44)).render(0).copy()
    return Stage(SIZE, backdrop, pan=Sway((61, 21), (60, 20), (6, 4), (-0.5, -0.5)))


def live_frames(model, packets, fps=25):
    items = AperturePipeline(SIZE, fps, KeyframeMaker(model.denoise)).run(packets)
    return dict(result for result in frames_of(items, model, live=True) if isinstance(result, Frame))


@pytest.fixture(scope="module")
def pan():
    """The shot, and its packets."""
    rng = np.random.default_rng(0)
    shot = random_shot(unseen_photos(), SIZE, rng, hold=2.5)
    shot = replace(shot, scene=panning_scene(), sensor=SensorModel(mismatch=0.12, drop_share=0.2))
    return shot, list(shot.film(SIZE, rng))


def test_the_model_keeps_its_scores_on_a_pan_with_lost_events(model, pan):
    scores = scores_of(model, *pan, SIZE)
    assert all(np.greater(scores["live"][:3], (26.0, 24.6, 0.85))), scores
    assert all(np.greater(scores["full"][:3], (25.9, 24.7, 0.85))), scores


def test_filtered_events_get_their_own_step(model, pan):
    shot = replace(pan[0], sensor=SensorModel(trail_us=100_000))
    scores = scores_of(model, shot, list(shot.film(SIZE, np.random.default_rng(0))), SIZE)
    assert min(scores["live"][1], scores["full"][1]) > 15, scores  # The usual step gives about 13.


def test_a_bundle_of_the_first_release_keeps_its_scores(pan):
    scores = scores_of(load_method(str(EARLIER_BUNDLE)), *pan, SIZE)
    assert all(np.greater(scores["live"][:2] + scores["full"][:2], [20.0, 18.9, 22.9, 21.9])), scores


@pytest.mark.parametrize("fps", [5, 125])
def test_the_frame_rate_hardly_changes_the_picture(model, pan, fps):
    shot, packets = pan
    usual, other = live_frames(model, packets), live_frames(model, packets, fps)
    assert not (np.array(list(other)) % (1_000_000 // fps)).any()
    shared = [t_us for t_us in usual if t_us in other]
    scores = [score({t_us: frames[t_us] for t_us in shared}, shot)[0] for frames in (usual, other)]
    assert scores[1] > scores[0] - 1


def test_bands_on_several_threads_give_the_same_picture(pan, monkeypatch):
    packets = pan[1][:50]
    whole = live_frames(load_method(threads=1), packets)
    monkeypatch.setattr(bands, "_BAND_PIXELS", 1)
    banded = live_frames(load_method(threads=3), packets)
    assert np.abs(np.subtract(list(whole.values()), list(banded.values()), dtype=int)).max() <= 1


def test_a_still_scene_stays_as_its_keyframe_showed_it(model):
    scene = Stage(SIZE, open_scene("demo", SIZE).render(0).copy())
    frames = np.array(list(live_frames(model, shoot(SIZE, scene, iris_curve([0.3]), 10)).values()), float)
    assert np.sqrt(np.mean((frames[-1] - frames[0]) ** 2)) < 3


def test_repeated_warping_loses_far_less_detail_than_linear_interpolation():
    picture = cv2.GaussianBlur(np.random.default_rng(0).random((64, 64), np.float32), (0, 0), 1.5)
    moved, linear, target = picture.copy(), picture, np.empty_like(picture)
    for _ in range(8):
        warp(moved, np.ones((2, 16, 16), np.float32) * np.float32([0.25, -0.375])[:, None, None], target, 0, 64)
        moved, target = target, moved
        linear = cv2.warpAffine(linear, np.array([[1, 0, -0.25], [0, 1, 0.375]]), (64, 64))
    ours, theirs = ((result[11:-5, 8:-8] - picture[8:-8, 10:-6]).std() for result in (moved, linear))
    assert ours < 0.4 * theirs


@pytest.mark.parametrize(("off", "on"), [(0.16, 0.2), (0.55, 0.8)])
def test_an_unknown_sensors_thresholds_are_found_within_the_first_window(off, on):
    scene, sensor = panning_scene(), SensorModel(on_threshold=on, off_threshold=off, dark_current=0.02)
    first = ReferenceFrame(20_000, to_grey(scene.render(0.02)))
    pipeline = FramePipeline(SIZE, 1.0, [first], frame_times(25, first.t_us, 1.5e6))
    items = list(pipeline.run(shoot(SIZE, scene, iris_curve([]), 1.5, sensor)))
    assert sum(isinstance(item, Keyframe) for item in items) == 1
    found = items[0].thresholds_at(1_500_000)
    assert found[:2] == pytest.approx((off, on), rel=0.25)
