"""Bad cycles are left out of a data set, and damaged frames are marked."""

import csv
import json

import av
import h5py
import numpy as np
import pytest

from capture_app.api import open_take
from capture_app.export.check import check_output
from capture_app.export.formats import EXPORTS
from capture_app.schema.journal import JournalEntry
from drivers.errors import UserError
from tests.storage.outputs import HARMS, command, contents, damage_cycle, export, manifest, put_take, reconstruct


def table(out):
    with (out / "frames.csv").open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert [row["t_us"] for row in rows] == (out / "timestamps.txt").read_text().split()
    return {int(row["t_us"]): row["state"] for row in rows}


def video(path):
    with av.open(str(path)) as file:
        return len(list(file.decode(video=0))), file.metadata.get("comment", "")


def test_amed_leaves_a_bad_cycle_out_and_names_it(originals, tmp_path):
    assert "Warning" not in export(originals["long"], tmp_path / "whole")
    text = export(originals["flawed"], out := tmp_path / "out")
    assert "Left out: Cycle 1 (" in text
    assert sorted(path.name for path in out.glob("[!.]*")) == ["left_out.json", "sequence_0", "sequence_2"]
    (cycle,) = json.loads((out / "left_out.json").read_text())["cycles"]
    assert (cycle["index"], cycle["damage"][0]["kind"]) == (1, "checksum")
    for name in ("sequence_0/events", "sequence_2/events"):
        assert contents(out / name) == contents(tmp_path / "whole" / name)
    assert not check_output(out).problems and "Cycle 1" in check_output(out).notes[0]


def test_an_included_bad_cycle_is_marked_and_so_is_what_is_made_of_it(originals, tmp_path):
    text = export(originals["flawed"], out := tmp_path / "out", "--include-bad-cycles")
    assert "cycle 1, " in text
    facts = [json.loads(path.read_text()) for path in sorted(out.glob("*/sequence.json"))]
    assert [one["good"] for one in facts] == [True, False, True] and "checksum" in check_output(out).problems[0]
    for index, state in ((0, "reconstructed"), (1, "damaged")):
        reconstruct(out / f"sequence_{index}", tmp_path / state)
        assert set(table(tmp_path / state).values()) == {state}


@pytest.mark.parametrize("include", [False, True])
def test_h5_says_which_cycles_it_holds(originals, tmp_path, include):
    export(originals["flawed"], path := tmp_path / "x.h5", *["--include-bad-cycles"] * include, kind="h5")
    start_us, end_us = (cycle.motion_t_us for cycle in open_take(originals["flawed"]).cycles[1:3])
    with h5py.File(path) as file:
        good, t = dict(zip(file["cycles"], file["good"], strict=True)), file["events/ts"][:]
        assert good == {0: True, 2: True} | ({1: False} if include else {})
        assert [json.loads(text)["index"] for text in file["left_out"]] == [1] * (not include)
        assert np.any((t >= start_us / 1e6) & (t < end_us / 1e6)) == include
        for image in file["images"].values():
            assert image.attrs["event_idx"] == np.searchsorted(t, image.attrs["timestamp"])
    reconstruct(path, tmp_path / "out")
    assert all((state == "damaged") == (start_us <= t < end_us) for t, state in table(tmp_path / "out").items())


def test_an_exported_video_leaves_the_cycle_out_and_a_reconstructed_one_names_it(originals, tmp_path):
    export(originals["flawed"], tmp_path / "exported.mp4", kind="mp4")
    assert "Damaged from" in reconstruct(originals["flawed"], tmp_path / "all.mp4")
    (fewer, left_out), (count, damaged) = video(tmp_path / "exported.mp4"), video(tmp_path / "all.mp4")
    assert count - fewer == 4 and left_out.startswith("Left out: Cycle 1") and "checksum" in damaged


def test_a_take_without_a_good_cycle_is_refused(takes, tmp_path):
    for kind in ("amed", "h5", "mp4"):
        with pytest.raises(UserError, match="no good cycle"):
            export(takes / "b" if kind != "amed" else damage_cycle(takes / "b", 0), tmp_path / "out", kind=kind)
    assert not list(tmp_path.glob("out/*"))


def test_a_batch_names_bad_cycles_each_time(takes, originals, tmp_path):
    put_take(originals["flawed"], takes / "a")
    for _ in range(2):
        assert "a: Left out: Cycle 1" in export(takes, tmp_path / "out")
        result = manifest(tmp_path / "out")["takes"][0]
        assert result["status"] == "done" and result["left_out"][0]["index"] == 1
        assert not result["take"]["verdict"]["good"]


@pytest.mark.parametrize("mode", ["full", "live", "fit"])
def test_each_frame_is_marked(originals, tmp_path, monkeypatch, mode):
    if mode == "fit":  # The thresholds take long to fit, and change no mark.
        monkeypatch.setattr("models.fit.fitting.Fit.learn_sensor", lambda *_: None)
    text = command("reconstruct", originals["flawed"], "--out", out := tmp_path / "out", "--mode", mode, "--fps", 50)
    states, cycles = table(out), open_take(originals["flawed"]).cycles

    def between(start_us, end_us):
        return {state for t_us, state in states.items() if start_us <= t_us < end_us}

    assert text.count("Damaged from") == 1
    for cycle, later in (cycles[:2], cycles[2:]):
        assert between(cycle.motion_t_us, cycle.close_t_us) == {"reconstructed"}
        assert between(later.open_t_us - 30_000, later.motion_t_us) == {"held" if mode == "live" else "interpolated"}
    assert between(cycles[1].close_t_us, cycles[2].motion_t_us) == {"damaged"}
    early = between(cycles[1].motion_t_us, cycles[1].motion_t_us + 60_000)
    assert early == {"reconstructed" if mode == "live" else "damaged"}


def test_the_window_shows_what_was_left_out(open_window, wait, originals, tmp_path):
    with open_window(originals["short"]) as window:
        window.library.jobs.add("AMED", "export", originals["flawed"], "--format", "amed", "--out", tmp_path / "out")
        wait(lambda: "Left out: Cycle 1" in window.library.jobs.message.text())


def good_cycles(path):
    return [cycle.good for cycle in open_take(path).cycle_verdicts]


@pytest.mark.parametrize(("kind", "suffix"), [("raw", ".raw"), ("e2vid", ".txt")])
@pytest.mark.parametrize("cause", ["damage", "reject", "start_us", "end_us", "journal"])
def test_a_file_of_events_marks_the_spoiled_cycle_and_no_other(originals, tmp_path, kind, suffix, cause):
    take = open_take(put_take(originals["flawed" if cause == "damage" else "long"], tmp_path / "a"))
    hold = take.cycles[1]
    if cause == "reject":
        take.label_cycle(1, choice="reject")
    elif cause == "journal":  # Only the camera's driver knew of it.
        entry = JournalEntry(kind="gap", host_s=0, t_us=(hold.motion_t_us + hold.close_t_us) // 2)
        (take.path / "journal.jsonl").write_bytes((take.path / "journal.jsonl").read_bytes() + entry.line())
    elif cause != "damage":
        take.label_cycle(1, **{cause: hold.motion_t_us + 900 if cause == "start_us" else hold.close_t_us - 900})
    export(take.path, first := tmp_path / f"first{suffix}", kind=kind)
    assert good_cycles(first) == [True, False, True]
    assert "Damaged from" in export(first, tmp_path / "second.raw", kind="raw")
    assert good_cycles(tmp_path / "second.raw") == [True, False, True]


def test_a_text_that_was_replaced_has_no_marks(originals, tmp_path):
    for name in ("flawed", "short"):
        export(originals[name], tmp_path / f"{name}.txt", kind="e2vid")
    assert good_cycles((tmp_path / "short.txt").replace(tmp_path / "flawed.txt")) == [True]


def test_h5_passes_a_rejected_span_on(originals, tmp_path):
    take = open_take(put_take(originals["long"], tmp_path / "a"))
    take.label_cycle(1, choice="reject")
    export(take.path, path := tmp_path / "a.h5", kind="h5")
    reconstruct(path, tmp_path / "out")
    start_us, end_us = (cycle.motion_t_us for cycle in take.cycles[1:3])
    assert all((state == "damaged") == (start_us <= t < end_us) for t, state in table(tmp_path / "out").items())
    export(path, tmp_path / "a.raw", kind="raw")
    for one in (path, tmp_path / "a.raw"):
        assert [(damage.start_us, damage.end_us) for damage in open_take(one).damage] == [(start_us, end_us)]


@pytest.mark.parametrize(
    ("kind", "name"), [("amed", "x/sequence_0"), ("h5", "x/a.h5"), ("raw", "x/a.raw"), ("e2vid", "x/a.txt")]
)
def test_a_takes_faults_reach_what_is_made_of_its_export(originals, tmp_path, kind, name):
    HARMS["no checksums"](take := put_take(originals["short"], tmp_path / "a"))
    assert "events.crc32 is missing" in export(take, tmp_path / "x", kind=kind)
    assert "events.crc32 is missing" in reconstruct(tmp_path / name, out := tmp_path / "a.mp4")
    assert "events.crc32 is missing" in video(out)[1] and check_output(out).problems


@pytest.mark.parametrize("kind", EXPORTS)
def test_one_take_that_was_cut_short_says_so_in_every_format(originals, tmp_path, kind):
    events = put_take(originals["long"], tmp_path / "a") / "events.raw"
    events.write_bytes(events.read_bytes()[:-2000])
    assert "In its source: events.raw has" in export(events.parent, out := tmp_path / "out", kind=kind)
    assert any("In its source: events.raw has" in problem for problem in check_output(out).problems)


def test_adapting_leaves_trimmed_cycles_out(originals, tmp_path):
    from models.training.adapt import _usable_cycles

    take = open_take(put_take(originals["long"], tmp_path / "a"))
    take.label_cycle(1, end_us=take.cycles[1].motion_t_us + 100_000)
    assert _usable_cycles(take.path) == [0, 2]
