"""Every export honours the labels of single cycles."""

import json
import shutil

import av
import cv2
import h5py
import numpy as np
import pytest

from capture_app.api import open_take
from capture_app.schema.labels import CycleLabel, Labels
from capture_app.schema.schedule import Schedule
from capture_app.storage.library import add_marker, label_cycle
from drivers.errors import UserError
from drivers.sim.scene import open_scene
from tests.bench import SIZE, Bench, read_events
from tests.storage.outputs import contents, export, reconstruct


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    with Bench(Schedule(period=1.2)) as bench:
        return bench.record(tmp_path_factory.mktemp("takes"), 3).folder


@pytest.fixture
def labelled(original, tmp_path):
    """Cycle 0 is whole, 1 is rejected, and 2 is trimmed at both ends. Returns the take and the spans that stay."""
    take = open_take(shutil.copytree(original, tmp_path / "takes/a"))
    first, _, last = take.cycles[:3]
    trim = last.motion_t_us + 300_000, last.close_t_us - 200_000
    label_cycle(take.path, take.cycle_verdicts[1], choice="reject")
    label_cycle(take.path, take.cycle_verdicts[2], start_us=trim[0], end_us=trim[1])
    add_marker(take.path, first.motion_t_us + 5, "wave")
    return take, [(first.motion_t_us, first.close_t_us), trim]


def times_in(take, spans):
    t = read_events(take.path / "events.raw").t
    return np.concatenate([t[(t >= start) & (t < end)] for start, end in spans])


def test_amed(labelled, original, tmp_path):
    (take, spans), out = labelled, tmp_path / "out"
    assert "Cycle 1 is rejected" in export(take.path, out)
    assert json.loads((out / "left_out.json").read_text())["rejected"] == [1] and not (out / "sequence_1").exists()
    for index, span in zip((0, 2), spans, strict=True):
        facts = json.loads((out / f"sequence_{index}/sequence.json").read_text())
        t = np.concatenate([np.load(path)["arr_0"][:, 0] for path in sorted(out.glob(f"sequence_{index}/events/*"))])
        np.testing.assert_array_equal(t + facts["origin_t_us"], times_in(take, [span]))
        assert facts["trimmed"] == [bool(index)] * 2 and facts["markers"] == [[5, "wave"]] * (not index)
    export(original, whole := tmp_path / "whole")
    assert contents(out / "sequence_0/frames") == contents(whole / "sequence_0/frames")
    for end, t_us in enumerate(spans[1]):
        truth = open_scene("demo", SIZE).render(t_us / 1e6) ** (1 / 2.2)
        own, keyframe = (cv2.imread(str(folder / f"sequence_2/frames/frame_{end}.png"), -1) for folder in (out, whole))
        errors = [np.abs(picture / picture.mean() - truth / truth.mean()).mean() for picture in (own, keyframe)]
        assert errors[0] < errors[1] and own.mean() == pytest.approx(keyframe.mean(), rel=0.1)


def test_h5(labelled, tmp_path):
    take, spans = labelled
    export(take.path, tmp_path / "x.h5", kind="h5")
    with h5py.File(tmp_path / "x.h5") as file:
        t = file["events/ts"][:]
        np.testing.assert_array_equal(np.round(t * 1e6), times_in(take, spans))
        assert [image.attrs["timestamp"] for image in file["images"].values()][2:] == [t / 1e6 for t in spans[1]]
        for image in file["images"].values():
            assert image.attrs["event_idx"] == np.searchsorted(t, image.attrs["timestamp"])
        assert list(file["rejected"]) == [1] and json.loads(file["markers"][0])["text"] == "wave"


def test_a_video_is_cut_and_a_reconstruction_is_not(labelled, tmp_path):
    take, spans = labelled
    export(take.path, tmp_path / "cut.mp4", kind="mp4")
    reconstruct(take.path, tmp_path / "all")
    times = np.loadtxt(tmp_path / "all/timestamps.txt")
    staying = (times < take.cycles[1].motion_t_us) | ((times >= spans[1][0]) & (times < spans[1][1]))
    with av.open(str(tmp_path / "cut.mp4")) as file:
        assert len(list(file.decode(video=0))) == staying.sum() < len(times) - 6


def test_event_files(labelled, tmp_path):
    take, spans = labelled
    expected = times_in(take, [(0, take.cycles[1].motion_t_us), spans[1]])
    export(take.path, tmp_path / "x.raw", kind="raw"), export(take.path, tmp_path / "x.txt", kind="e2vid")
    np.testing.assert_array_equal(read_events(tmp_path / "x.raw").t, expected)
    assert len((tmp_path / "x.txt").read_bytes().splitlines()) == 1 + len(expected)


def test_a_batch_follows_the_labels_unless_told_not_to(labelled, tmp_path):
    take, _ = labelled
    export(take.path.parent, tmp_path / "out")
    label_cycle(take.path, take.cycle_verdicts[0], choice="reject")
    export(take.path.parent, tmp_path / "out")
    assert [path.name for path in tmp_path.glob("out/a/seq*")] == ["sequence_2"]
    label_cycle(take.path, take.cycle_verdicts[2], choice="reject")
    for kind in ("amed", "mp4", "raw"):
        with pytest.raises(UserError, match="is rejected"):
            export(take.path, tmp_path / kind, kind=kind)
    assert "3 cycles" in export(take.path, tmp_path / "all", "--include-rejected")


def test_a_bad_label_changes_nothing_and_a_cleared_one_is_gone(labelled):
    take, spans = labelled
    before, cycle = take.labels, take.cycle_verdicts[2]
    for changes in ({"choice": "maybe"}, {"start_us": spans[1][1] + 1}, {"end_us": 3}):
        with pytest.raises(UserError):
            label_cycle(take.path, cycle, **changes)
    assert take.labels == before
    label_cycle(take.path, cycle, start_us=None, end_us=None)
    assert [type(one) for one in Labels.of(take.path).cycles] == [CycleLabel]
