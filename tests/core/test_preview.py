"""The live preview, on a stream that the test hands over a little at a time."""

import threading
from contextlib import closing
from types import SimpleNamespace
from weakref import WeakSet

import cv2
import numpy as np
import pytest

from capture_app.acquisition.ring_buffer import RingBuffer
from capture_app.analysis.keyframes.maker import Keyframe, KeyframeMaker
from capture_app.analysis.pipeline import AperturePipeline
from capture_app.analysis.segmentation.segmenter import Phase
from capture_app.core.preview import resolution
from capture_app.core.preview.background_scorer import BackgroundScorer
from capture_app.core.preview.feeds import RigFeed
from capture_app.core.preview.resolution import Resolution, Viewport
from capture_app.core.preview.worker import Preview
from drivers.cameras.base import CameraSettings
from drivers.formats.events import Size
from drivers.formats.evt3_writer import Evt3Writer
from drivers.formats.roi import Roi
from drivers.sim.scene import open_scene
from drivers.sim.shoot import iris_curve, shoot
from tests.bench import until

SIZE = Size(192, 128)
WHOLE, HD = Roi(0, 0, *SIZE), Size(1280, 720)


@pytest.fixture
def live(monkeypatch):
    """`send` passes on the stream up to a time, 40 ms at once, and waits for a frame of each if it is `watching`."""
    monkeypatch.setattr(resolution, "_FEWEST_PIXELS", 1000)
    monkeypatch.setattr(resolution.Resolution, "timed", lambda *_: None)
    status = SimpleNamespace(camera=SimpleNamespace(size=SIZE, settings=CameraSettings()), commands=[], takes=[])
    status.lens = SimpleNamespace(manual=True)
    packets, writer, seen = shoot(SIZE, open_scene("demo", SIZE), iris_curve([0.3, 1.2]), 4), Evt3Writer(SIZE), []

    def send(end_us, watching=True):
        for earlier, packet in zip(packets, packets, strict=False):
            data = b"".join(writer.encode(one.events, one.until_us) for one in (earlier, packet))
            ring.write(data, packet.until_us >> 12 << 12)
            due_us = (packet.until_us - 5000) // 33_333 * 33_333
            until(lambda due_us=due_us: not watching or preview.snapshot.t_us >= due_us)
            if packet.until_us >= end_us:
                return

    with closing(RingBuffer(capacity=1 << 24)) as ring:
        feed = RigFeed(RingBuffer(ring.name), lambda: status, ())
        feed.read()  # It joins the stream.
        preview = Preview(lambda: feed, "compact", on_snapshot=seen.append, yielding=False)
        yield SimpleNamespace(preview=preview, send=send, seen=seen)
        preview.stop()
        preview.thread.join()
        assert not preview.failed


def test_frames_go_on_while_a_keyframe_is_made_and_its_closure_follows(live, monkeypatch):
    live.send(1_100_000)
    first, allowed, make = live.preview.snapshot.keyframe_us, threading.Event(), KeyframeMaker.make
    monkeypatch.setattr(KeyframeMaker, "make", lambda *given: allowed.wait() and make(*given))
    try:
        live.send(1_600_000)
        held = live.preview.snapshot
    finally:
        allowed.set()
    assert held.keyframe_us == first > 0 and held.phase is not Phase.MOTION and held.events.any()
    until(lambda: live.preview.snapshot.keyframe_us > first and live.preview.snapshot.openings[-1].closure_db)
    live.send(2_000_000)
    last = live.preview.snapshot
    assert last.phase is Phase.MOTION and not last.stale and last.openings[-1].closure_db > 20
    truth = open_scene("demo", SIZE).render(last.t_us / 1e6) ** (1 / 2.2)
    assert np.corrcoef(last.live.ravel(), truth.ravel())[0, 1] > 0.9
    times = [snapshot.t_us for snapshot in live.seen]
    assert times == sorted(times)


def test_a_preview_that_is_too_far_behind_skips_ahead_and_says_so(live, monkeypatch):
    live.send(700_000)
    allowed, read = threading.Event(), RigFeed.read
    monkeypatch.setattr(RigFeed, "read", lambda feed: allowed.wait() and read(feed))
    live.send(3_000_000, watching=False)
    allowed.set()
    until(lambda: live.preview.snapshot.stale)


def likeness(picture, t_us, region=WHOLE):
    truth = region.cut(open_scene("demo", SIZE).render(t_us / 1e6)) ** (1 / 2.2)
    return np.corrcoef(picture.ravel(), cv2.resize(truth, picture.shape[::-1]).ravel())[0, 1]


def test_it_computes_what_is_shown_and_a_zoom_takes_over_at_the_next_keyframe(live):
    live.preview.resolution.viewports = [Viewport(WHOLE, 2.1)]
    live.send(800_000)
    (layer,) = (snapshot := live.preview.snapshot).layers
    assert layer.live.shape == (64, 96) and likeness(layer.live, snapshot.t_us) > 0.9
    assert snapshot.size == SIZE and snapshot.events.shape == SIZE.shape
    live.preview.resolution.viewports = [Viewport(zoom := Roi(20, 10, 70, 60), 0.5)]
    live.send(1_000_000)
    assert len(live.preview.snapshot.layers) == 1 and live.preview.snapshot.live is not layer.live
    live.send(1_800_000)
    whole, detail = (snapshot := live.preview.snapshot).layers
    assert whole.live.shape == (32, 48) and detail.live.shape == detail.region.size.shape
    assert detail.region.contains(zoom) and likeness(detail.live, snapshot.t_us, detail.region) > 0.9
    enlarged = detail.region.cut(cv2.resize(whole.live, SIZE))
    assert abs(float(detail.live.mean()) - enlarged.mean()) < 8 and len(snapshot.openings) == 2


def test_focusing_and_measurements_get_every_pixel(live):
    live.preview.resolution.viewports, live.preview.focusing = [Viewport(WHOLE, 3)], True
    live.send(600_000)
    until(lambda: live.preview.snapshot.layers)
    assert live.preview.snapshot.keyframe.shape == SIZE.shape


def time_cycle(chosen, pixels, load):
    chosen.timed(pixels, 5, [0.7 * load / 30] * 150, 0.01)


@pytest.mark.parametrize(("width", "stride"), [(500, 2), (700, 2), (800, 1), (1600, 1), (400, 3), (100, 4)])
def test_the_stride_follows_the_panes_width(width, stride):
    chosen = Resolution()
    chosen.viewports = [Viewport(Roi(0, 0, *HD), HD.width / width)]
    time_cycle(chosen, HD.pixels, load=0.5)
    assert [one.stride for one in chosen.samplings(HD)] == [stride] and not chosen.limited


def test_resolution_gives_way_when_the_cpu_is_short_and_comes_back():
    chosen, strides = Resolution(), []
    assert chosen.samplings(HD)[0].size == HD  # For a script.
    chosen.viewports = [Viewport(Roi(0, 0, *HD), 1)]
    time_cycle(chosen, HD.pixels, load=0.5)
    for whole_load in (3, 3, 6, 6, 4.2, 50, 2, 0.5):
        pixels = chosen.samplings(HD)[0].size.pixels
        time_cycle(chosen, pixels, whole_load * pixels / HD.pixels)
        strides.append(chosen.samplings(HD)[0].stride)
        assert chosen.limited == (strides[-1] > 1)
    assert strides == [2, 2, 3, 3, 3, 4, 2, 1]


def test_a_small_move_keeps_the_zoomed_region():
    chosen, regions = Resolution(), []
    for left in (0, 10, 900):
        chosen.viewports = [Viewport(Roi(left, 500, 380, 220), 0.6)]
        whole, detail = chosen.samplings(HD)
        assert (whole.stride, detail.stride) == (4, 1) and Roi(0, 0, *HD).contains(detail.region)
        assert detail.region.contains(chosen.viewports[0].region)
        regions.append(detail.region)
    assert regions[0] == regions[1] != regions[2]


@pytest.mark.parametrize(("whole_step", "stride"), [(0.02, 2), (0.005, 1)])
def test_a_still_scene_gets_no_more_pixels_than_a_pan_could_bear(whole_step, stride, monkeypatch):
    monkeypatch.setattr(resolution.os, "cpu_count", lambda: 2)
    chosen = Resolution()
    chosen.viewports = [Viewport(Roi(0, 0, *HD), 1)]
    chosen.timed(HD.pixels // 4, 5, [0.002] * 3, 0.01)
    assert chosen.samplings(HD)[0].stride == 2
    chosen.timed(HD.pixels // 4, 5, [0.002] * 140 + [whole_step] * 10, 0.01)
    assert chosen.samplings(HD)[0].stride == stride


def test_the_scorer_lets_go_of_keyframes_that_it_gets_without_their_holds(model):
    """So it is during a take, which may last for hours."""
    packets = shoot(SIZE, open_scene("demo", SIZE), iris_curve([0.3]), 0.6)
    items = AperturePipeline(SIZE, 1, KeyframeMaker(model.denoise)).run(packets)
    (keyframe,), scores = [item for item in items if isinstance(item, Keyframe)], WeakSet()
    with closing(BackgroundScorer()) as scorer:
        for _ in range(10):
            scores.add(score := scorer.conclude(keyframe))  # Its callbacks hold the keyframe.
            score.result()
            scorer.interrupt()
        assert len(scores) <= 3
