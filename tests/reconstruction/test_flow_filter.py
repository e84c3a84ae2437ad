from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from threading import Event

import cv2
import numpy as np
import pytest

from benchmarks.quality import scores_of, unseen_photos
from capture_app.analysis.frame_pipeline import FramePipeline, ReferenceFrame
from capture_app.analysis.keyframes.maker import Keyframe, KeyframeMaker
from capture_app.analysis.pipeline import AperturePipeline, frame_times
from capture_app.reconstruction import grid
from capture_app.reconstruction.flow_filter import bands
from capture_app.reconstruction.flow_filter.warp import warp
from capture_app.reconstruction.frame import Frame, to_grey
from capture_app.reconstruction.method import load_method
from capture_app.reconstruction.render import frames_of
from capture_app.reconstruction.runtime.networks import Networks
from drivers.formats.events import Events, Size
from drivers.sim.scene import Stage, Sway, open_scene
from drivers.sim.sensor import SensorModel
from drivers.sim.shoot import iris_curve, shoot
from models.training.scenes import random_shot
from tests.bench import SIZE

EARLIER_BUNDLE = Path(__file__).parents[1] / "fixtures/format_1/bundle"


def panning_scene():
    backdrop = open_scene("demo", Size(SIZE.width + 124, SIZE.height + 44)).render(0).copy()
    return Stage(SIZE, backdrop, pan=Sway((61, 21), (60, 20), (6, 4), (-0.5, -0.5)))


def frames_at(model, packets, fps=25, live=True):
    items = AperturePipeline(SIZE, fps, KeyframeMaker(model.denoise)).run(packets)
    return dict(result for result in frames_of(items, model, live) if isinstance(result, Frame))


@pytest.fixture(scope="module")
def pan():
    """The shot, and its packets."""
    rng = np.random.default_rng(0)
    shot = random_shot(unseen_photos(), SIZE, rng, hold=2.5)
    shot = replace(shot, scene=panning_scene(), sensor=SensorModel(mismatch=0.12, drop_share=0.2))
    return shot, list(shot.film(SIZE, rng))


def test_the_model_keeps_its_scores_on_a_pan_with_lost_events(model, pan):
    scores, between = (scores_of(model, *pan, SIZE, fps) for fps in (30, 25))
    assert all(np.subtract(scores[mode], between[mode])[:2].max() < 0.25 for mode in scores), between
    assert all(np.greater(scores["live"][:3], (26.0, 24.6, 0.85))), scores
    assert all(np.greater(scores["full"][:3], (25.9, 24.7, 0.85))), scores


def test_filtered_events_get_their_own_step(model, pan):
    shot = replace(pan[0], sensor=SensorModel(trail_us=100_000))
    scores = scores_of(model, shot, list(shot.film(SIZE, np.random.default_rng(0))), SIZE)
    assert min(scores["live"][1], scores["full"][1]) > 15, scores  # The usual step gives about 13.


def test_a_bundle_of_the_first_release_keeps_its_scores(pan):
    scores = scores_of(load_method(str(EARLIER_BUNDLE)), *pan, SIZE)
    assert all(np.greater(scores["live"][:2] + scores["full"][:2], [20.0, 18.9, 22.9, 21.9])), scores


@pytest.mark.parametrize("live", [True, False])
def test_the_frame_for_a_time_is_the_same_at_any_rate(model, live):
    packets = list(shoot(SIZE, panning_scene(), iris_curve([0.3, 1.2]), 1.7))
    finest, *others = (frames_at(model, packets, fps, live) for fps in (300, 60, 25, 5))
    for frames in others:
        assert len(frames) > 5
        for t_us, picture in frames.items():
            np.testing.assert_array_equal(picture, finest[t_us], str(t_us))


@pytest.mark.parametrize("live", [True, False])
def test_slow_motion_moves_in_every_frame_and_is_as_good_between_steps(model, live):
    scene = panning_scene()
    frames = frames_at(model, shoot(SIZE, scene, iris_curve([0.3, 1.2]), 1.5), 300, live)
    pictures = np.array([picture for t_us, picture in frames.items() if 600_000 <= t_us < 1_000_000], float)
    truth = np.array([scene.render(0.6 + index / 300) ** (1 / 2.2) for index in range(len(pictures))])
    ranks = np.linspace(0, 1, 33)
    errors = ((np.interp(pictures, *(np.quantile(one, ranks) for one in (pictures, truth))) - truth) ** 2).mean((1, 2))
    assert np.diff(pictures, axis=0).any(axis=(1, 2)).all()
    assert errors.reshape(-1, 20).mean(0).max() < 1.15 * errors[::20].mean()


@pytest.fixture(scope="module")
def hold(model):
    """A keyframe, and the events of a pan after it."""
    packets = shoot(SIZE, panning_scene(), iris_curve([0.3]), 1.0)
    items = list(AperturePipeline(SIZE, 1, KeyframeMaker(model.denoise)).run(packets))
    (keyframe,) = (item for item in items if isinstance(item, Keyframe))
    return keyframe, Events.join([item for item in items if isinstance(item, Events)]).split(keyframe.t_us)[1]


def test_frames_are_drawn_while_another_thread_is_in_the_middle_of_a_step(model, hold, monkeypatch):
    (keyframe, events), entered, released, run = hold, Event(), Event(), Networks.run
    live, alone = model.live(keyframe), model.live(keyframe)
    alone.add(events)
    alone.advance(700_000)
    early, late = events.split(705_000)
    live.add(early)
    live.advance(690_000)
    monkeypatch.setattr(Networks, "run", lambda *given: (entered.set(), released.wait(30), run(*given))[2])
    with ThreadPoolExecutor(1) as thread:
        step = thread.submit(live.advance, 700_000)
        assert entered.wait(30)
        live.add(late)
        assert (live.picture(705_000) != live.picture(720_000)).any() and not step.done()
        released.set()
        step.result()
    np.testing.assert_array_equal(live.picture(720_000), alone.picture(720_000))


def test_shedding_catches_up_in_fewer_steps(model, hold, monkeypatch):
    (keyframe, events), calls, run = hold, [], Networks.run
    live = model.live(keyframe)
    live.add(events)
    live.advance(600_000)
    monkeypatch.setattr(Networks, "run", lambda *given: calls.append(given[1]) or run(*given))
    live.advance(820_000, shed=True)
    live.advance(830_000)
    assert calls == ["step"] * 3  # Of six.


def test_noise_and_a_hot_pixel_do_not_sparkle_between_steps(model, hold):
    live, t_us = model.live(hold[0]), hold[0].t_us
    x, y = np.uint16([10, 40, *[80] * 20]), np.uint16([10, 30, *[50] * 20])
    live.add(Events(t_us + 100 * np.arange(len(x)), x, y, np.ones(len(x), np.uint8)))
    np.testing.assert_array_equal(live.picture(t_us + 5000), live.picture(t_us))


def test_the_grid_holds_the_times_of_frames_at_its_rate():
    start_us = 1_700_000_000_000_000
    for earlier, later in pairwise(frame_times(30, start_us, start_us + 400_000)):
        assert grid.after(earlier) == grid.after(later - 1) == grid.latest(later) == later
        assert grid.latest(later - 1) == earlier


def test_bands_on_several_threads_give_the_same_picture(pan, monkeypatch):
    packets = pan[1][:50]
    whole = frames_at(load_method(threads=1), packets)
    monkeypatch.setattr(bands, "_BAND_PIXELS", 1)
    banded = frames_at(load_method(threads=3), packets)
    assert np.abs(np.subtract(list(whole.values()), list(banded.values()), dtype=int)).max() <= 1


def test_a_still_scene_stays_as_its_keyframe_showed_it(model):
    scene = Stage(SIZE, open_scene("demo", SIZE).render(0).copy())
    frames = np.array(list(frames_at(model, shoot(SIZE, scene, iris_curve([0.3]), 10)).values()), float)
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
