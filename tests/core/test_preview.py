"""The live preview, on a stream that the test hands over a little at a time."""

import threading
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest

from capture_app.acquisition.ring_buffer import RingBuffer
from capture_app.analysis.keyframes.maker import KeyframeMaker
from capture_app.analysis.segmentation.segmenter import Phase
from capture_app.core.preview.feeds import RigFeed
from capture_app.core.preview.worker import Preview
from drivers.cameras.base import CameraSettings
from drivers.formats.events import Size
from drivers.formats.evt3_writer import Evt3Writer
from drivers.sim.scene import open_scene
from drivers.sim.shoot import iris_curve, shoot
from tests.bench import until

SIZE = Size(96, 64)


@pytest.fixture
def live():
    """`send` passes on the stream up to a time, 40 ms at once, and waits for a frame of each if it is `watching`."""
    status = SimpleNamespace(camera=SimpleNamespace(size=SIZE, settings=CameraSettings()), commands=[])
    packets, writer, seen = shoot(SIZE, open_scene("demo", SIZE), iris_curve([0.3, 1.2]), 4), Evt3Writer(SIZE), []

    def send(end_us, watching=True):
        for earlier, packet in zip(packets, packets, strict=False):
            data = b"".join(writer.encode(one.events, one.until_us) for one in (earlier, packet))
            ring.write(data, packet.until_us >> 12 << 12)
            until(lambda due_us=packet.until_us - 5000: not watching or preview.snapshot.t_us > due_us)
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
