"""A recording is analysed once, and the cache never changes a result."""

import json
import os
import shutil
from collections import Counter
from contextlib import closing

import numpy as np
import pytest
from typer.testing import CliRunner

from capture_app.analysis import cache
from capture_app.analysis.analyser import Analysis
from capture_app.analysis.keyframes.maker import Keyframe, KeyframeMaker
from capture_app.analysis.pipeline import FrameRequest
from capture_app.analysis.segmentation.segmenter import Phase, Segmenter
from capture_app.analysis.source_pipeline import pipeline_for
from capture_app.api import open_take
from capture_app.cli import app
from capture_app.common.paths import cache_folder_for
from capture_app.core.review.outline import TakeOutline
from capture_app.quality.judging import judge_recorded
from capture_app.quality.live_verdicts import TakeFollower
from capture_app.quality.scoring import scored
from capture_app.schema.drift import DriftCalibration
from capture_app.schema.schedule import Schedule
from capture_app.storage.source import Source
from drivers.formats.events import Events
from tests.bench import FORMAT_1, Bench, until

SMALL = {"width": 96, "height": 64}


def flat(items):
    """From the first keyframe on, however the events are cut. Only the events before a request or keyframe count."""
    rows, parts = [], []
    for item in items:
        if isinstance(item, Events):
            parts.append(item)
        elif isinstance(item, Keyframe):
            events = Events.join(parts if rows else [])
            pictures = (item.anchor, item.imbalance, item.log_intensity_before, *events.columns)
            rows.append((item.t_us, item.thresholds, item.refinements, *(part.tobytes() for part in pictures)))
            parts = []
        elif rows:
            rows.append((item, sum(map(len, parts))))
    return rows


def cached():
    return sorted(cache_folder_for("analysis").glob("*"))


def run(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.fixture
def work(monkeypatch):
    """Counts the passes of the segmenter, and the keyframes made."""
    counts = Counter()

    def count(kind, name):
        original = getattr(kind, name)
        monkeypatch.setattr(kind, name, lambda *a, **k: (counts.update([kind.__name__]), original(*a, **k))[1])

    count(Segmenter, "finish")
    count(KeyframeMaker, "make")
    return counts


@pytest.mark.parametrize("room", [{}, {"mains_hz": 50}, {"room": "lamp"}], ids=["steady", "flicker", "lamp"])
def test_cycles_give_the_pipelines_items_from_their_own_events(tmp_path, model, room):
    with Bench(Schedule(period=1.5), **SMALL, **room) as bench:
        events = bench.record(tmp_path, cycles=2).folder / "events.raw"  # Without the journal, for false alarms.
    source = Source(events)
    Analysis(source, model).made()
    analysis = Analysis(source, model).made()
    whole = flat(pipeline_for(source, 40, model.denoise).run(source.packets()))
    times = analysis.frame_times(40)
    assert flat(analysis.items(times)) == whole and len(analysis.keyframe_times) == 3
    alone = flat(analysis.items(times, range(1, 2)))
    first = whole.index(alone[1])
    assert alone[1:] == whole[first : first + len(alone) - 1]
    requests = [item for item in analysis.items(times) if isinstance(item, FrameRequest)]
    assert {request.phase for request in requests} == set(Phase)


def test_so_do_those_between_pictures(model):
    source = Source(FORMAT_1 / "batch/Plain_001/sequence_0")
    analysis = Analysis(source, model).made()
    whole = flat(pipeline_for(source, 30, model.denoise).run(source.packets()))
    assert flat(analysis.items(analysis.frame_times(30))) == whole and len(whole) > 3


def test_from_shooting_to_publishing_a_take_is_segmented_and_keyframed_once(tmp_path, work):
    with Bench(Schedule(period=0.8), **SMALL) as bench:
        folder = bench.engine.record(tmp_path / "takes", 2)
        with closing(TakeFollower(folder, (told := []).append)) as follower:
            bench.run(until=lambda: not bench.engine.status().takes[-1].recording)
            until(lambda: bench._recorded)
            verdict = judge_recorded(bench._recorded.pop(), follower)
    scores = [cycle.closure_db for cycle in verdict.cycles]
    assert verdict.good and list(told[-1].cycles) == verdict.cycles and None not in scores
    take = open_take(folder)
    take.label(scene="Yard", choice="keep")
    assert len(take.cycles) == len(list(take.keyframes())) == 3 and next(take.frames()).picture.any()
    assert [closure.db for closure in take.closures()] == [cycle.closure_db for cycle in take.cycle_verdicts] == scores
    assert [cycle.closure_db for cycle in TakeOutline.of(Source(folder)).cycles] == scores
    assert [cycle["closure_db"] for cycle in json.loads(run("info", folder, "--json"))["cycle_verdicts"]] == scores
    run("reconstruct", folder, "--out", tmp_path / "video.mp4", "--fps", 5)
    for kind in ("amed", "h5", "e2vid", "raw"):
        run("export", folder, "--format", kind, "--out", tmp_path / kind)
    run("verify", folder)
    run("publish", folder.parent, "--out", tmp_path / "set")
    rows = np.genfromtxt(tmp_path / "set/index.csv", delimiter=",", names=True)
    assert rows["closure_db"].tolist() == scores
    assert work == {"Segmenter": 1, "KeyframeMaker": 3}


def test_a_take_that_was_followed_has_the_analysis_of_the_finished_one(tmp_path):
    calibration = DriftCalibration.load(FORMAT_1 / "take/drift.json")
    size = Source(FORMAT_1 / "take").size._asdict()
    with Bench(Schedule(period=0.8), [calibration], **size) as bench:
        folder = bench.engine.record(tmp_path, 2)
        with closing(TakeFollower(folder, lambda _: None)) as follower:
            bench.run(until=lambda: not bench.engine.status().takes[-1].recording)
            until(lambda: bench._recorded)
            followed = follower.finish()
    items = flat(followed.items(followed.frame_times(10)))
    shutil.rmtree(cache_folder_for("analysis"))
    fresh = scored(Source(folder))
    assert fresh.run_id != followed.run_id and flat(fresh.items(fresh.frame_times(10))) == items
    assert (fresh.cycles, fresh.closures, fresh.events) == (followed.cycles, followed.closures, followed.events)
    assert Source(folder).take.verdict.openings == fresh.openings != scored(Source(folder / "events.raw")).openings


@pytest.mark.parametrize("mishap", ["deleted", "damaged", "unwritable", "too small"])
def test_a_mishap_of_the_cache_changes_no_result(take, model, monkeypatch, mishap):
    first = Analysis(Source(take), model).made()
    expected = flat(first.items(times := first.frame_times(10)))
    analysis = Analysis(Source(take), model).made()
    for path in cached():
        data = bytearray(path.read_bytes())
        data[len(data) // 2] ^= 1
        path.write_bytes(data) if mishap == "damaged" else path.unlink()
    if mishap == "unwritable":
        cache_folder_for("analysis").rmdir()
        cache_folder_for("analysis").touch()
    if mishap == "too small":
        monkeypatch.setattr(cache, "MAX_BYTES", 700_000)
    assert analysis.keyframe(2).t_us == first.keyframe_times[2] and flat(analysis.items(times)) == expected
    assert flat(Analysis(Source(take), model).made().items(times)) == expected
    assert mishap != "too small" or 0 < sum(path.stat().st_size for path in cached()) <= 700_000


def test_the_cache_knows_a_recording_by_its_content(take, tmp_path, work):
    events = shutil.copy(take / "events.raw", tmp_path / "one.raw")
    before = scored(Source(events))
    assert scored(Source(shutil.copy(events, tmp_path / "two.raw"))).closures == before.closures
    assert work["KeyframeMaker"] == 3
    status, data = events.stat(), bytearray(events.read_bytes())
    data[len(data) // 2 : len(data) // 2 + 2000] = bytes(2000)
    events.write_bytes(data)
    os.utime(events, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert scored(Source(events)).events < before.events


def test_a_recording_that_changes_meanwhile_is_not_kept(take, tmp_path, model):
    events = shutil.copy(take / "events.raw", tmp_path / "one.raw")
    Analysis(Source(events), model).made(lambda _: os.utime(events, ns=(1, 1)))
    assert not cached()


def test_the_cache_leaves_other_files_alone(take, model, monkeypatch):
    cache_folder_for("analysis").mkdir(parents=True)
    (notes := cache_folder_for("analysis") / "notes.txt").write_text("mine" * 10_000)
    monkeypatch.setattr(cache, "MAX_BYTES", 1000)
    Analysis(Source(take), model).made()
    assert notes.exists()
