from threading import active_count, current_thread

import av
import cv2
import numpy as np
import pytest

from capture_app.analysis.analyser import Analysis
from capture_app.analysis.keyframes.maker import Keyframe, KeyframeMaker
from capture_app.analysis.pipeline import AperturePipeline
from capture_app.export.jobs import Job
from capture_app.reconstruction import parallel
from capture_app.reconstruction.frame import Frame, keyframe_picture, to_grey
from capture_app.reconstruction.gap import follow_flow
from capture_app.reconstruction.method import load_method
from capture_app.reconstruction.offline import reconstruct
from capture_app.reconstruction.output import FolderOutput
from capture_app.reconstruction.render import frames_of
from capture_app.reconstruction.runtime.networks import Networks
from capture_app.storage.source import Source
from drivers.errors import UserError
from drivers.formats.events import Events, Size
from drivers.formats.files import EventFile
from drivers.sim.optics import Optics
from drivers.sim.scene import Sprite, Stage, Sway, open_scene
from drivers.sim.shoot import iris_curve, shoot, write_raw
from tests.bench import SIZE
from tests.reconstruction.test_flow_filter import EARLIER_BUNDLE, panning_scene

LIVE, FULL = True, False


def render(live, model, packets, fps=25, size=SIZE):
    items = AperturePipeline(size, fps, KeyframeMaker(model.denoise)).run(packets)
    return dict(result for result in frames_of(items, model, live) if isinstance(result, Frame))


def packets_of(take, **options):
    return (packet for packet, _ in EventFile(take / "events.raw").read(**options))


def error(picture, scene):
    """After the monotone tone curve that fits best."""
    truth = scene ** (1 / 2.2)
    log_intensity = np.linspace(0, 1, 33)
    return np.mean(
        (np.interp(picture, np.quantile(picture, log_intensity), np.quantile(truth, log_intensity)) - truth) ** 2
    )


@pytest.mark.parametrize("live", [LIVE, FULL])
def test_the_result_does_not_depend_on_the_chunks(live, model, take):
    whole, pieces = (render(live, model, packets_of(take, chunk_bytes=size)) for size in (1 << 30, 4099))
    assert list(whole) == list(pieces)
    np.testing.assert_array_equal(list(whole.values()), list(pieces.values()))


@pytest.mark.parametrize("live", [LIVE, FULL])
def test_frames_have_no_hole_and_never_flash(live, model, take):
    frames = render(live, model, packets_of(take))
    times = np.array(list(frames))
    assert len(times) > 55 and not (times % 40_000).any() and (np.diff(times) == 40_000).all()
    assert np.abs(np.diff([picture.mean() for picture in frames.values()])).max() < 3


def test_passes_side_by_side_give_the_frames_of_one_after_the_other(take):
    models = load_method(threads=1), load_method(threads=2)
    serial, beside = (render(FULL, one, packets_of(take)) for one in models)
    assert models[1].networks.shared(2).cores == models[0].networks.cores == 1 and list(serial) == list(beside)
    np.testing.assert_allclose(list(serial.values()), list(beside.values()), atol=1)


def test_live_uses_only_the_past(model, take):
    packets = list(packets_of(take, chunk_bytes=50_000))
    whole, early = (
        render(LIVE, model, packets),
        render(LIVE, model, packets[: len(packets) * 4 // 9]),
    )
    assert 10 < len(early) < len(whole)
    for t_us in early:
        np.testing.assert_array_equal(early[t_us], whole[t_us])


def test_full_beats_live_and_live_beats_a_frozen_keyframe(model):
    scene = open_scene("demo", SIZE)
    packets = list(shoot(SIZE, scene, iris_curve([0.3, 2.5]), 2.8))
    live, full = render(LIVE, model, packets), render(FULL, model, packets)
    frozen = dict.fromkeys(live, next(iter(live.values())))
    errors = [np.mean([error(frames[t], scene.render(t / 1e6)) for t in live]) for frames in (full, live, frozen)]
    assert errors[0] < errors[1] < errors[2] / 2


def test_events_of_a_false_alarm_still_reach_the_picture():
    """A dip of the light looks like a closing at first."""
    cycling = iris_curve([0.3])

    def iris(t):
        return cycling(t) * (0.8 if 1.0 < t < 1.1 else 1)

    packets = list(shoot(SIZE, open_scene("demo", SIZE), iris, 1.6))
    pipeline = AperturePipeline(SIZE, 25, KeyframeMaker())
    passed = Events.join([item for item in pipeline.run(packets) if isinstance(item, Events)])
    every = Events.join([packet.events for packet in packets])
    assert len(pipeline.segmenter.cycles) == 1
    assert np.unique(passed.t, return_counts=True)[1].max() > 200  # Handed over in one piece.
    assert (passed.t > 900_000).sum() == (every.t > 900_000).sum()


def keyframe_error(model, aperture=0.25, ramp=0.13):
    scene, optics = open_scene("demo", SIZE), Optics()

    class Diffracted:
        def render(self, t):
            return optics.blur(scene.render(t), aperture)

    packets = shoot(SIZE, Diffracted(), iris_curve([0.3 + ramp], ramp, aperture=aperture), 2 * ramp + 0.8)
    (keyframe,) = (
        item
        for item in AperturePipeline(SIZE, 1, KeyframeMaker(model.denoise)).run(packets)
        if isinstance(item, Keyframe)
    )
    return error(keyframe_picture(keyframe), scene.render(keyframe.t_us / 1e6))


@pytest.mark.parametrize("setting", [{"aperture": 1 / 15, "ramp": 0.035}, {"ramp": 0.13 * 32}])
def test_a_small_or_slow_opening_harms_the_keyframe(model, setting):
    assert keyframe_error(model, **setting) > 1.5 * keyframe_error(model)


def test_a_long_hold_wears_the_picture_down(model):
    size = Size(320, 180)
    scene = open_scene("demo", size)

    def late_error(openings):
        frames = render(LIVE, model, shoot(size, scene, iris_curve(openings), 11), fps=5, size=size)
        return np.mean([error(picture, scene.render(t_us / 1e6)) for t_us, picture in frames.items() if t_us > 10e6])

    assert late_error([0.3]) > 1.3 * late_error([0.3, 9.7])


def test_a_video_of_an_odd_size_plays(model, tmp_path):
    size = Size(101, 67)
    path = write_raw(tmp_path / "odd.raw", size, shoot(size, open_scene("demo", size), iris_curve([0.3, 1.0]), 1.4))
    count = reconstruct(Source(path), tmp_path / "odd.mp4", model)
    reconstruct(Source(path), tmp_path / "odd", model)
    with av.open(str(tmp_path / "odd.mp4")) as video:
        decoded = [frame.to_ndarray(format="gray") for frame in video.decode(video=0)]
    assert len(decoded) == count == len(list((tmp_path / "odd/frames").iterdir()))
    assert np.abs(decoded[5][:67, :101] - cv2.imread(str(tmp_path / "odd/frames/000005.png"), 0).astype(int)).mean() < 4


def test_output_is_replaced_only_when_asked_and_other_files_stay(take, tmp_path):
    (mine := tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(UserError, match="not empty"):
        Job("frames").run(take, tmp_path, False, print, print)
    Job("frames", fps=10).run(take, tmp_path, True, print, print)
    count = int(Job("frames", fps=2).run(take, tmp_path, True, print, print).summary.split()[0])
    assert len(list((tmp_path / "frames").iterdir())) == count and len(list((tmp_path / "keyframes").iterdir())) == 3
    assert mine.read_text() == "mine"


def test_without_an_opening_the_events_alone_are_drawn_and_that_is_said(tmp_path):
    scene = panning_scene()
    path = write_raw(tmp_path / "plain.raw", SIZE, shoot(SIZE, scene, iris_curve([]), 1.0))
    outcome = Job("frames", fps=10, include_bad_cycles=True).run(path, tmp_path / "out", False, print, print)
    assert any("no keyframe" in note for note in outcome.notes) and not list((tmp_path / "out/keyframes").iterdir())
    assert (tmp_path / "out/frames.csv").read_text().count("no keyframe") == outcome.frames == 9
    picture = cv2.imread(str(tmp_path / "out/frames/000008.png"), 0)
    assert np.corrcoef(picture.ravel(), scene.render(0.9).ravel() ** (1 / 2.2))[0, 1] > 0.6


@pytest.mark.parametrize("job", [Job("mp4"), Job("frames", model=str(EARLIER_BUNDLE), include_bad_cycles=True)])
def test_without_an_opening_an_export_or_an_earlier_model_writes_nothing(job, tmp_path):
    path = write_raw(tmp_path / "plain.raw", SIZE, shoot(SIZE, open_scene("demo", SIZE), iris_curve([]), 0.3))
    with pytest.raises(UserError, match="no iris opening"):
        job.run(path, tmp_path / f"out{job.suffix}", False, print, print)
    assert set(tmp_path.iterdir()) - {tmp_path / "config"} == {path}  # That holds the cache.


def test_hdr_keyframes_are_linear_and_share_one_scale(model, take, tmp_path):
    reconstruct(Source(take), tmp_path, model, fps=1, hdr=True)
    lights = [cv2.imread(str(path), cv2.IMREAD_UNCHANGED) for path in sorted((tmp_path / "hdr").iterdir())]
    assert len(lights) == 3 and lights[0].dtype == np.float32
    assert np.median(lights[2] / lights[0]) == pytest.approx(1, abs=0.05)
    low, high = np.quantile(lights[0], [0.1, 0.9]) / np.quantile(open_scene("demo", SIZE).render(0.6), [0.1, 0.9])
    assert 0.5 < low / high < 2


def test_the_gap_follows_a_path_that_its_ends_do_not_show(model):
    square = np.ones((24, 24), np.float32)
    sprite = Sprite(square, square, Sway((60, 30), (30, 0), (0.9, 1), (np.pi / 2 - 2 * np.pi * 1.03 / 0.9, 0)))
    scene = Stage(SIZE, np.full(SIZE.shape, 0.2, np.float32), [sprite])  # It turns round in the dark.
    items = AperturePipeline(SIZE, 1, KeyframeMaker(model.denoise)).run(shoot(SIZE, scene, iris_curve([1.0]), 1.3))
    (keyframe,) = (item for item in items if isinstance(item, Keyframe))
    start = Frame(keyframe.blind_since_us, to_grey(keyframe.tone.picture(keyframe.log_intensity_before)))
    frames = [start, *follow_flow(start, keyframe, [1_030_000, keyframe.t_us])]
    places = [np.flatnonzero(picture[42] > 200).mean() for _, picture in frames]
    assert places[1] == pytest.approx(102, abs=3) and max(places[0], places[2]) < 97


def test_progress_follows_the_frames_and_not_only_the_reading(model, take, tmp_path, monkeypatch):
    shares, at_frames = [], []
    monkeypatch.setattr(FolderOutput, "add_frame", lambda *_: at_frames.append(shares[-1]))
    reconstruct(Source(take), tmp_path, model, progress=shares.append)
    assert at_frames[0] < 0.4 and at_frames[len(at_frames) // 2] < 0.8 < shares[-1] <= 1


@pytest.mark.parametrize("live", [LIVE, FULL])
def test_cycles_side_by_side_give_the_results_of_one_stream(live, take, monkeypatch):
    model = load_method(threads=2)
    analysis, run, threads = Analysis(Source(take), model).made(), Networks.run, set()
    serial = list(frames_of(analysis.items(times := analysis.frame_times(25)), model, live))
    monkeypatch.setattr(parallel, "_WAITING_BYTES", 3 * SIZE.pixels)
    monkeypatch.setattr(Networks, "run", lambda *given: threads.add(current_thread()) or run(*given))
    beside = list(parallel.rendered(analysis, times, model, live))
    assert [(type(one), one.t_us) for one in beside] == [(type(one), one.t_us) for one in serial]
    np.testing.assert_allclose(*([one[1] for one in run if isinstance(one, Frame)] for run in (beside, serial)), atol=1)
    assert len(threads) == 2 or model.provider != "CPU"


def test_cycles_side_by_side_stop_when_abandoned_and_pass_on_a_failure(take, monkeypatch):
    model, before = load_method(threads=2), active_count()
    analysis = Analysis(Source(take), model).made()
    next(results := parallel.rendered(analysis, analysis.frame_times(25), model, FULL))
    results.close()
    assert active_count() <= before
    monkeypatch.setattr(Networks, "run", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        list(parallel.rendered(analysis, analysis.frame_times(25), model, FULL))
