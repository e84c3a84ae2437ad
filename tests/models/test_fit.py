import json
import runpy

import av
import cv2
import numpy as np
import pytest
import torch

from benchmarks.davis import SimulatedDavis
from benchmarks.fit import SENSOR, double_integration, psnr
from capture_app.analysis import analyser
from capture_app.analysis.keyframes.gamma import DARK
from capture_app.export.jobs import Job
from capture_app.storage.source import Source
from drivers.formats.events import Events, Size
from drivers.sim.scene import open_scene
from models.fit import fitting, solver, stretches
from models.fit.bayer import mosaic
from models.fit.fitting import Fit
from models.fit.reconstruct import reconstruct_by_fit
from models.fit.spline import Spline
from models.fit.tracks import Pixels, Tracks
from tests.bench import held_open

SMALL = Size(64, 48)


def ignore(_):
    pass


@pytest.fixture(autouse=True)
def small_samples(monkeypatch):
    torch.set_num_threads(1)
    monkeypatch.setattr(fitting, "_SAMPLE_POINTS", 15_000)


@pytest.fixture(scope="module")
def davis():
    return SimulatedDavis(SMALL, open_scene("demo", SMALL, 5), 1.5, SENSOR)


def frames_of(fit, davis, exposure_us):
    parts = stretches.frame_stretches(davis, davis.pictures(), 1, 12, exposure_us, ignore)
    return dict(frame for part in parts for frame in fit.frames(part, exposure_us, ignore))


def test_blurry_frames_are_sharpened_and_the_thresholds_come_back(davis, monkeypatch):
    fit = Fit(DARK)
    fit.learn_sensor(stretches.frame_stretches(davis, davis.pictures(), 1, 12, 0, ignore), ignore)
    assert fit.sensor.thresholds.tolist() == pytest.approx([SENSOR.off_threshold, SENSOR.on_threshold], rel=0.1)
    baseline = max(psnr(double_integration(davis, threshold), davis, 2000) for threshold in (0.22, 0.25, 0.28))
    assert psnr(frames_of(fit, davis, 2000), davis, 2000) > baseline + 1
    whole = frames_of(fit, davis, 100_000)
    assert psnr(whole, davis, 100_000) > 45

    monkeypatch.setattr(stretches, "_MAX_ANCHORS", 4)
    monkeypatch.setattr(fitting, "_TILE_POINTS", 800)  # Less than a row.
    monkeypatch.setattr(fitting, "solve", lambda sensor, tiles, *_: solver.solve(sensor, tiles, False, True, ignore))
    pieced = frames_of(fit, davis, 100_000)
    assert list(pieced) == list(whole) and psnr(pieced, davis, 100_000) > 45


@pytest.mark.parametrize("seed", range(3))
def test_the_spline_never_falls_and_reproduces_every_exposure(seed):
    rng, exposures = np.random.default_rng(seed), np.array([[0, 0.2], [0.3, 0.3002], [0.6, 1.0]])
    t = np.sort(np.append(rng.random(400), [0.2, 0.2, 0.3]))
    light = rng.uniform(0.01, 1, (30, 3))
    pixels = Pixels(rng.integers(25, size=len(t)), t, rng.random(len(t)) < 0.5, exposures, light, light > 1, 1.0)
    tracks = Tracks.of(pixels)
    spline = Spline(tracks, (tracks.on - 0.5) * 0.6, 0.02)
    assert spline.gathered(torch.linspace(0, 1, 3000, dtype=torch.float64)).diff().min() > 0
    np.testing.assert_allclose(spline.light(*torch.from_numpy(exposures).T), light, rtol=2e-3)


@pytest.mark.parametrize("exposures", [[[0, 2e-4], [0.9998, 1]], [[0.1, 0.3], [0.3, 0.5], [0.8, 0.9]]])
def test_grouping_events_changes_no_bend(exposures):
    rng, shape = np.random.default_rng(0), (40, len(exposures))
    events = rng.integers(1, 40, 900), np.sort(rng.random(900)), rng.random(900) < 0.5
    tracks = Tracks.of(Pixels(*events, np.array(exposures), rng.uniform(0.1, 1, shape), np.zeros(shape, bool), 1.0))
    groups, sensor = tracks.grouped(), solver.SensorParameters(0.01)
    steps = sensor.steps(groups.tracks.on, torch.from_numpy(rng.uniform(0.5, 1.3, len(groups.sizes))).float())
    assert len(groups.sizes) < 750 and (groups.tracks.on[groups.members] == tracks.on).all()
    whole = solver.bends(tracks, steps[groups.members], sensor)
    torch.testing.assert_close(solver.bends(groups.tracks, groups.sizes * steps, sensor), whole, atol=1e-4, rtol=0)


def test_the_learning_rate_is_the_supplements():
    rates = [solver.learning_rate(iteration, 1000) for iteration in (0, 50, 100, 550, 999)]
    assert rates == pytest.approx([1e-2, 5e-3, 1e-2, 1e-3 + 9e-3 * 0.5**1.5, 1e-3], rel=1e-3)


def test_a_colour_sensor_gives_colour(take, davis, tmp_path, monkeypatch):
    orange = np.full((*SMALL.shape, 3), (200, 100, 20), np.uint8)
    assert mosaic(orange, "GRBG")[:2, :2].tolist() == [[100, 200], [20, 100]]
    monkeypatch.setattr(davis, "bayer", "RGGB")
    monkeypatch.setattr(davis, "originals", lambda: iter([orange] * len(davis.frame_times)))
    monkeypatch.setattr(davis, "read", lambda *_: iter([]))
    source = Source(take)
    source.file, source.dataset, source.size = davis, davis, SMALL
    _, report = reconstruct_by_fit(source, tmp_path / "colour.mp4", 10, 0.01, None, ignore)
    with av.open(str(tmp_path / "colour.mp4")) as video:
        assert next(video.decode(video=0)).to_ndarray(format="rgb24")[20, 20] == pytest.approx(orange[0, 0], abs=4)
    assert report["on_threshold"] is None


def fitted(path, folder, **options):
    out = folder / "out"  # The cache is in the folder too.
    Job("frames", "fit", 25, **options).run(path, out, False, ignore, ignore)
    times = np.loadtxt(out / "timestamps.txt", np.int64).tolist()
    return {t: cv2.imread(str(out / f"frames/{index:06d}.png"), 0) for index, t in enumerate(times)}


def test_a_take_is_analysed_once_and_fitted_without_a_hole(take, tmp_path, monkeypatch):
    passes, build = [], analyser.pipeline_for
    monkeypatch.setattr(analyser, "pipeline_for", lambda *given, **named: passes.append(1) or build(*given, **named))
    frames = fitted(take, tmp_path)
    assert len(passes) == 1
    assert len(frames) > 55 and (np.diff(list(frames)) == 40_000).all()
    assert len(list((tmp_path / "out/keyframes").iterdir())) == 3
    assert 0.15 < json.loads((tmp_path / "out/fit.json").read_text())["on_threshold"] < 0.35


def test_another_simulators_video_beats_the_best_simple_method(data, tmp_path):
    frames = fitted(data / "rig/sample.raw", tmp_path)
    with np.load(data / "rig/sample.npz") as truth:
        held = held_open(truth)
        pictures = np.stack([frames[t] for t in truth["frame_t"][held]])
        scores = runpy.run_path(str(data / "rig/score.py"))["score"](pictures, truth["frames"][held])
    assert scores["psnr"] >= 25.1 and scores["moving"] >= 18.9 and scores["ssim"] >= 0.76


def test_real_frames_that_were_left_out_are_predicted(data, tmp_path):
    dataset = Source(path := data / "davis/davis346.aedat4").dataset
    frames, truth, times = (
        fitted(path, tmp_path, keyframe_every=4),
        np.float32(list(dataset.pictures())),
        dataset.frame_times,
    )
    events, errors = Events.join([packet.events for packet, _ in dataset.read()]), []
    for index in (index for index in range(56) if index % 4):
        first, share = index // 4 * 4, index % 4 / 4
        since = events.split(times[first])[1].split(times[index])[0]
        net = np.zeros(dataset.size.shape)
        np.add.at(net, (since.y, since.x), 2.0 * since.p - 1)
        guesses = (
            frames[min(frames, key=lambda t: abs(t - times[index]))],
            (1 - share) * truth[first] + share * truth[first + 4],
            np.minimum(truth[first] * np.exp(0.3 * net), 255),
        )
        errors.append([np.mean((guess - truth[index]) ** 2) for guess in guesses])
    fit, fade, integration = np.mean(errors, axis=0)
    assert fit < min(fade, integration)
