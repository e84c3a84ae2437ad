"""The rendered full result, its cache and the player."""

import shutil
from contextlib import closing

import numpy as np
import pytest

from capture_app.api import open_take
from capture_app.core.label_editor import LabelEditor
from capture_app.core.review import frame_cache
from capture_app.core.review.frame_cache import CacheReader, CacheWriter, cache_path
from capture_app.core.review.player import Player
from capture_app.core.review.rendering import TakeRenderer
from capture_app.core.review.session import ReviewSession
from capture_app.core.take_library import TakeLibrary
from capture_app.core.undo import UndoHistory
from capture_app.schema.schedule import Schedule
from capture_app.storage.source import Source
from drivers.errors import UserError
from tests.bench import Bench, until

ROOMY = 1 << 30


@pytest.fixture(autouse=True)
def any_disk_will_do(monkeypatch):
    monkeypatch.setattr(frame_cache, "_KEPT_FREE", 0)


@pytest.fixture(scope="module")
def short(tmp_path_factory):
    with Bench(Schedule(period=0.7), width=96, height=64) as bench:
        return bench.record(tmp_path_factory.mktemp("takes"), cycles=3).folder


def render(take, path, model, max_bytes=ROOMY, playhead=lambda: 0, spare=()):
    with closing(CacheWriter(path, max_bytes, spare)) as cache:
        TakeRenderer(Source(take), cache, model, playhead).run()
        return cache.outline(), cache.rendered()


def test_the_frames_are_those_of_reconstruct_wherever_rendering_begins(short, model, tmp_path, monkeypatch):
    expected, order, put = dict(open_take(short).frames()), [], CacheWriter.put
    monkeypatch.setattr(CacheWriter, "put", lambda *given: order.append(given[1:3]) or put(*given))
    playhead_us = open_take(short).cycles[2].motion_t_us + 100_000
    outline, rendered = render(short, tmp_path / "a.frames", model, playhead=lambda: playhead_us)
    cycles = [outline.cycle_at(t_us) for kind, t_us in order if kind == "full"]
    assert list(dict.fromkeys(cycles)) == [2, 0, 1] and len(cycles) == len(outline.times) > 50
    assert rendered == set(outline.times)
    with closing(CacheReader(tmp_path / "a.frames")) as cache:
        for t_us in outline.times:
            np.testing.assert_array_equal(cache.picture("full", t_us), expected[t_us])
        assert cache.picture("events", outline.times[5]).any()
        assert all(cache.picture("keyframe", t_us).std() > 10 for t_us in outline.keyframe_times)
    order.clear()
    render(short, tmp_path / "a.frames", model)
    assert not order


def test_the_cache_drops_old_takes_and_then_the_frames_farthest_from_the_playhead(short, model, tmp_path):
    outline, _ = render(short, tmp_path / "old.frames", model)
    limit = (tmp_path / "old.frames").stat().st_size // 2
    (tmp_path / "notes.txt").write_text("not ours")
    for t_us in (outline.times[0], outline.times[-3]):
        _, rendered = render(short, tmp_path / "new.frames", model, limit, lambda t_us=t_us: t_us)
        assert t_us in rendered and 5 < len(rendered) < len(outline.times) * 0.6
        assert sorted(path.name for path in tmp_path.glob("*.*")) == ["new.frames", "notes.txt"]
        assert (tmp_path / "new.frames").stat().st_size < limit + 30_000
    assert outline.times[0] not in rendered
    with pytest.raises(UserError, match="no room"):
        render(short, tmp_path / "newer.frames", model, limit // 2, spare=[tmp_path / "new.frames"])


def test_changed_events_get_another_cache_and_changed_labels_do_not(short, tmp_path):
    take = shutil.copytree(short, tmp_path / "take")
    before = cache_path(take, "compact")
    (take / "labels.json").write_text('{"choice": "keep"}')
    assert cache_path(take, "compact") == before
    with (take / "events.raw").open("ab") as file:
        file.write(b"\0\0")
    assert cache_path(take, "compact") != before


def test_the_player_keeps_time_loops_and_waits_for_a_frame(short, model, tmp_path):
    outline, _ = render(short, tmp_path / "a.frames", model)
    now = 0.0
    with closing(CacheReader(tmp_path / "a.frames")) as cache:
        player = Player(cache, outline, clock=lambda: now)
        player.toggle()
        now = 0.51
        player.poll()
        assert player.frame == 15
        player.go_to_cycle(1)
        player.looping, seen = True, set()
        for _ in range(60):
            now += 1 / 30
            player.poll()
            seen.add(player.t_us)
        assert seen == {t_us for t_us in outline.times if outline.cycle_at(t_us) == 1}
        player.looping, player.frame = False, 0
        player.rendered.remove(outline.times[4])
        now += 9
        player.poll()
        assert player.frame == 4 and player.playing
        player.step(1000)
        assert player.t_us == outline.times[-1] and not player.playing


def test_nothing_renders_during_a_take_and_a_broken_cache_is_made_again(short, tmp_path):
    (path := cache_path(short, "compact")).parent.mkdir(parents=True)
    path.write_bytes(b"no database" * 1000)
    with closing(TakeLibrary(short.parent)) as library:
        session = ReviewSession("compact", ROOMY, library, LabelEditor(library, UndoHistory()))
        with closing(session):
            session.watched = True
            session.open(short)
            session.poll(is_recording=False)
            assert session.renderer.busy
            session.poll(is_recording=True)
            assert not session.renderer.busy and "waits" in session.message
            until(lambda: session.poll(False) or session.renderer.failures or (session.player and session.player.frame))
            assert not session.renderer.failures and session.player.picture("keyframe").std() > 10
            session.open(tmp_path / "gone")
            until(lambda: session.poll(False) or "Reading" not in session.message)
            assert "gone" in session.message
