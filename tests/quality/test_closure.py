import json
import shutil
import sys
from dataclasses import replace

import numpy as np
import pytest
from typer.testing import CliRunner

from capture_app.analysis.keyframes.maker import Keyframe, KeyframeMaker
from capture_app.analysis.pipeline import AperturePipeline
from capture_app.analysis.subsampling import Sampling, stride_for
from capture_app.api import open_take
from capture_app.cli import app
from capture_app.quality.closure import ClosureMeter, closures
from capture_app.quality.scoring import scored
from capture_app.quality.verdict import judge
from capture_app.reconstruction.flow_filter.method import FlowFilter
from capture_app.schema.damage import closure_summary
from capture_app.storage.source import Source
from drivers.formats.events import Events, Size
from tests.bench import FORMAT_1


@pytest.fixture(scope="module")
def items(take, model):
    source = Source(take)
    return list(AperturePipeline(source.size, 2, KeyframeMaker(model.denoise)).run(source.packets()))


def scores(items, model, **options):
    return np.array([closure.db for closure in closures(items, model, **options)])


def stored(take):
    return [cycle.closure_db for cycle in Source(take).take.verdict.cycles]


def info(*arguments):
    return CliRunner().invoke(app, ["info", *map(str, arguments)], catch_exceptions=False).stdout


def reported(*arguments):
    return [cycle["closure_db"] for cycle in json.loads(info(*arguments, "--json"))["cycle_verdicts"]]


def test_lost_events_lower_the_score_of_their_cycle_alone(items, model):
    second = [item for item in items if isinstance(item, Keyframe)][1].t_us
    thinned = [item[item.t < second] if isinstance(item, Events) else item for item in items]
    whole, lossy = scores(items, model), scores(thinned, model)
    assert len(whole) == 2 and whole.min() > 25 and lossy[0] == whole[0] and lossy[1] < whole[1] - 3


def test_it_compares_with_the_scene_at_the_start_of_the_closing(items, model):
    late = [replace(i, log_intensity_before=i.log_intensity) if isinstance(i, Keyframe) else i for i in items]
    assert np.all(scores(late, model) < scores(items, model) - 1)


def test_it_does_not_depend_on_how_the_events_are_cut(items, model):
    cut = [part for i in items for part in ((i[: len(i) // 3], i[len(i) // 3 :]) if isinstance(i, Events) else [i])]
    assert list(closures(cut, model)) == list(closures(items, model))


def test_an_interrupted_hold_has_no_score(items, model):
    meter, keyframes = ClosureMeter(model), [item for item in items if isinstance(item, Keyframe)]
    meter.feed(keyframes[0])
    meter.interrupt()
    assert meter.feed(keyframes[1]) is None and meter.feed(keyframes[2]).start_us == keyframes[1].t_us


def test_subsampling_keeps_events_and_keyframes_on_one_grid(items, model):
    x, y = (part.ravel().astype(np.uint16) for part in np.meshgrid(np.arange(160), np.arange(96)))
    small = Sampling.whole(Size(160, 96), 3).events(Events(np.arange(len(x)), x, y, np.ones(len(x), np.uint8)))
    keyframe = next(item for item in items if isinstance(item, Keyframe))
    picture = Sampling.whole(Size(160, 96), 3).keyframe(keyframe).anchor
    assert len(small) == picture.size and np.all(picture[small.y, small.x] == keyframe.anchor.ravel()[small.t])
    assert scores(items, model, max_pixels=4000) == pytest.approx(scores(items, model), abs=3)
    assert [stride_for(Size(*size), 40_000) for size in ((160, 96), (1280, 720), (1280, 48))] == [1, 5, 1]


def test_the_verdict_info_and_the_api_agree(take):
    known, recording = stored(take), open_take(take)
    assert len(known) == 2 and known == reported(take) == [cycle.closure_db for cycle in recording.cycle_verdicts]
    assert f"closure {known[1]:.1f} dB" in info(take) and f"Closure    {known[0]:.1f}, " in info(take)
    assert "dB, by compact" in info(take)
    unjudged = Source(take)
    unjudged.take.verdict = None
    assert [cycle.closure_db for cycle in scored(unjudged).cycle_verdicts] == known
    # Without the journal, each closing is recognised a tick later, and more of its events count as motion.
    assert reported(take / "events.raw") == pytest.approx(known, abs=1.5)
    assert [closure.db for closure in recording.closures()] == known
    assert reported(take / "events.raw", "--no-closure") == [None, None]


def test_scores_are_not_measured_again(take, monkeypatch):
    assert reported(take) == stored(take)
    monkeypatch.delattr(ClosureMeter, "feed")
    assert reported(take) == reported(take, "--no-closure") == stored(take) and "missing" not in info(take)


def test_a_take_of_format_1_is_scored_and_left_as_it_was(tmp_path):
    take = shutil.copytree(FORMAT_1 / "Plain_001", tmp_path / "take")
    (db,) = reported(take)
    assert 15 < db < 50 and open_take(take).cycle_verdicts[0].closure_db == db
    assert (take / "take.json").read_bytes() == (FORMAT_1 / "Plain_001/take.json").read_bytes()


def test_pictures_count_as_keyframes():
    folder = FORMAT_1 / "batch/Plain_001/sequence_0"
    (interval,) = json.loads(info(folder, "--json"))["picture_closures"]
    assert 15 < interval["closure_db"] < 50 and f"Closure    {interval['closure_db']:.1f} dB" in info(folder)


def fail(*_):
    raise MemoryError


@pytest.mark.parametrize(
    "sabotage",
    [
        lambda patch: patch.setattr(FlowFilter, "denoise", fail),
        lambda patch: patch.setattr(FlowFilter, "denoise", lambda _, channels: channels[:3] * np.nan),
        lambda patch: patch.setattr(FlowFilter, "live", fail),
        lambda patch: patch.setitem(sys.modules, "capture_app.quality.closure", None),
    ],
)
def test_a_failure_to_score_leaves_the_take_its_verdict(take, tmp_path, monkeypatch, sabotage):
    source = Source(shutil.copytree(take, tmp_path / "take"))
    source.take.verdict = None
    sabotage(monkeypatch)
    verdict = judge(scored(source), source.take)
    assert verdict.good and [cycle.closure_db for cycle in verdict.cycles] == [None, None]
    assert "Closure scores are missing" in str(verdict)


def test_many_scores_are_summed_up():
    assert closure_summary([None]) == "" and closure_summary([30.04, None]) == "30.0, – dB"
    assert closure_summary([30, None, 31, 32, 20, 33, 34]) == "median 31.5 dB, lowest 20.0 dB in cycle 4"
