import runpy
from dataclasses import replace

import cv2
import numpy as np
import pytest

from capture_app.analysis.frame_pipeline import FramePipeline, ReferenceFrame
from capture_app.analysis.recording_index import RecordingIndex
from capture_app.analysis.segmentation.segmenter import Segmenter
from capture_app.reconstruction.frame import Frame
from capture_app.reconstruction.offline import reconstruct
from capture_app.reconstruction.render import frames_of
from capture_app.storage.source import Source
from drivers.formats.events import EventPacket, Size
from tests.bench import assert_same, held_open, peer_events, read_events

KEYS = ("width", "height", "events", "on_events", "triggers", "first_t_us", "last_t_us")
DAVIS_FLOORS = {  # By file and live mode: PSNR, moving and SSIM, a little below the model card's.
    ("slider_first_half.h5", True): (23.7, 23.6, 0.76),
    ("slider_first_half.h5", False): (26.1, 25.7, 0.81),
    ("davis346.aedat4", True): (34.2, 18.1, 0.955),
    ("davis346.aedat4", False): (36.5, 19.1, 0.97),
}
FILES = {
    "openings/evtemmap_hdr.raw": (1280, 720, 929_421, 925_686, 0, 10_694_945, 10_904_419),
    "prophesee/faery_imx636_evt3.raw": (1280, 720, 1_218_618, 553_295, 0, 11_200_224, 21_968_221),
    "prophesee/faery_gen4.dat": (1280, 720, 1_218_618, 553_295, 0, 5856, 10_773_853),
    "prophesee/expelliarmus_gen41_evt3.raw": (1280, 720, 219_596, 115_532, 0, 11_718_656, 11_727_457),
    "prophesee/ros_hd_trigger_evt3.raw": (1280, 720, 82_469, 41_439, 2, 14_224_870, 15_476_187),
    "prophesee/expelliarmus_gen3_evt2.raw": (640, 480, 539_481, 367_855, 0, 1_317_888, 1_367_888),
}


@pytest.mark.parametrize("name", FILES)
def test_totals_and_no_false_opening(data, name):
    report = RecordingIndex(Source(data / name)).run().report()
    assert tuple(report[key] for key in KEYS) == FILES[name]
    assert len(report["cycles"]) == name.startswith("openings")


def test_every_event_agrees_with_an_independent_decoder(data):
    path = data / "prophesee/faery_imx636_evt3.raw"
    assert_same(read_events(path, chunk_bytes=65_537), peer_events(path))


def test_a_real_opening_shows_its_bright_and_its_dim_parts(data, model, tmp_path):
    reconstruct(Source(data / "openings/evtemmap_hdr.raw"), tmp_path / "out", model)
    picture = cv2.imread(str(tmp_path / "out/frames/000000.png"), cv2.IMREAD_GRAYSCALE)
    parts = {"tablet's text": picture[350:420, 520:760], "bust": picture[350:600, 0:180], "chart": picture[20:250]}
    for name, part in parts.items():
        assert np.ptp(np.percentile(part, [3, 97])) > 25, name


def test_another_simulators_phases(data):
    cycles = RecordingIndex(Source(data / "rig/sample.raw")).run().cycles
    with np.load(data / "rig/sample.npz") as truth:
        start = [cycle.open_t_us for cycle in cycles] - truth["open_t"]
        end = [cycle.motion_t_us for cycle in cycles] - truth["open_end_t"]
        close = [cycle.close_t_us for cycle in cycles[:-1]] - truth["close_t"][1:]
    assert start.min() >= -15_000 and start.max() <= 30_000
    assert end.min() >= -40_000 and end.max() <= 150_000
    assert close.min() >= -30_000 and close.max() <= 80_000


def test_another_simulators_file_begins_in_mid_closing(data):
    cycles = RecordingIndex(Source(data / "rig/mid_closing.raw")).run().cycles
    assert [cycle.open_t_us / 1e6 for cycle in cycles] == pytest.approx([14.504, 17.194, 19.882], abs=0.12)


@pytest.mark.parametrize(("live", "least"), [(True, (33.3, 26.3, 0.955)), (False, (34.6, 27.3, 0.965))])
def test_another_simulators_video_keeps_its_scores(data, model, tmp_path, live, least):
    out = tmp_path / "out"
    reconstruct(Source(data / "rig/sample.raw"), out, model, fps=25, live=live)
    times = np.loadtxt(out / "timestamps.txt", np.int64).tolist()
    with np.load(data / "rig/sample.npz") as truth:
        held = held_open(truth)
        frames = [cv2.imread(str(out / f"frames/{times.index(t):06d}.png"), 0) for t in truth["frame_t"][held]]
        scores = runpy.run_path(str(data / "rig/score.py"))["score"](np.stack(frames), truth["frames"][held])
    assert all(np.greater([scores["psnr"], scores["moving"], scores["ssim"]], least))


@pytest.mark.parametrize(("name", "live"), DAVIS_FLOORS)
def test_real_davis_events_keep_their_scores(data, model, name, live):
    """Only the first and the last frame are keyframes."""
    source = Source(data / "davis" / name)
    times, truth = source.dataset.frame_times, np.array(list(source.dataset.pictures()))
    ends = [ReferenceFrame(times[end], truth[end]) for end in (0, -1)]
    items = FramePipeline(source.size, source.dataset.gamma, ends, times[1:-1]).run(source.packets())
    frames = [result.picture for result in frames_of(items, model, live) if isinstance(result, Frame)]
    scores = runpy.run_path(str(data / "rig/score.py"))["score"](np.stack(frames), truth[1:-1])
    assert all(np.greater([scores["psnr"], scores["moving"], scores["ssim"]], DAVIS_FLOORS[name, live]))


@pytest.mark.parametrize("slowness", [0.4, 3, 8])
def test_a_real_opening_is_found_at_other_speeds(data, slowness):
    events, segmenter = read_events(data / "openings/evtemmap_hdr.raw"), Segmenter(Size(1280, 720))
    segmenter.feed(EventPacket(replace(events, t=((events.t - events.t[0]) * slowness).astype(np.int64)), None, 0))
    segmenter.finish()
    (cycle,) = segmenter.cycles
    early, late = np.quantile(events.t[events.p == 1] - events.t[0], [0.005, 0.99]) * slowness
    assert cycle.open_t_us < early and cycle.motion_t_us > late
