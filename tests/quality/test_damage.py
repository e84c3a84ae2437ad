"""Damage shows in whatever reads a take, in the right cycles and in no others."""

import json
import os
import shutil
from contextlib import redirect_stdout
from datetime import UTC, datetime
from io import StringIO

import numpy as np
import pytest

from capture_app.analysis.recording_index import RecordingIndex
from capture_app.api import DamageWarning, open_take
from capture_app.cli import app
from capture_app.gui.review.take_report import TakeReport
from capture_app.quality.integrity import check_take
from capture_app.schema.drift import DriftCalibration, DriftConditions
from capture_app.schema.schedule import Schedule
from capture_app.storage.source import Source
from drivers.errors import UserError
from drivers.formats.checksums import Checksums
from drivers.formats.events import LossKind, Size
from drivers.formats.evt3 import TIME_HIGH, Evt3Decoder
from drivers.formats.files import EventFile
from drivers.formats.header import evt3_header
from drivers.sim.sensor import SensorModel
from tests.bench import FORMAT_1, Bench, assert_same, read_events, until

QUICK, SMALL = Schedule(period=0.9), {"width": 96, "height": 64}


def command(*arguments):
    with redirect_stdout(StringIO()) as out:
        status = app(list(map(str, arguments)), standalone_mode=False)
    return status or 0, out.getvalue()


def check(folder):
    return check_take(folder, lambda _: None)


def bad(verdicts):
    return {verdict.index: {one.kind for one in verdict.damage} for verdict in verdicts if not verdict.good}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    with Bench(QUICK, **SMALL) as bench:
        return bench.record(tmp_path_factory.mktemp("takes"), cycles=4).folder


@pytest.fixture
def copy(original, tmp_path):
    return shutil.copytree(original, tmp_path / "takes/copy")


def offset_at(folder, t_us):
    """In the middle of the block that holds this time."""
    block = next(block for block in Checksums(folder / "events.raw").blocks if block.end_us > t_us)
    return (block.offset + block.size // 4 * 2) if block.size > 3 else block.offset


def in_hold(folder, index):
    cycle = open_take(folder).cycles[index]
    return offset_at(folder, (cycle.motion_t_us + cycle.close_t_us) // 2)


def flip(path, offset, bit=0):
    with path.open("r+b") as file:
        file.seek(offset)
        (byte,) = file.read(1)
        file.seek(offset)
        file.write(bytes([byte ^ 1 << bit]))


def splice(path, offset, removed, inserted=b""):
    content = path.read_bytes()
    path.write_bytes(content[:offset] + inserted + content[offset + removed :])


def test_a_fresh_take_is_whole_and_covered_to_its_last_byte(original):
    report = check(original)
    assert (report.status, report.checked_bytes) == ("whole", (original / "events.raw").stat().st_size)
    assert command("verify", original) == (0, f"{original}: whole\n")
    assert [cycle.good for cycle in open_take(original).verdict.cycles] == [True] * 4


def test_one_changed_bit_is_caught_anywhere(copy):
    events, rng = copy / "events.raw", np.random.default_rng(0)
    blocks = Checksums(events).blocks
    edges = [blocks[1].offset, blocks[5].offset - 1, blocks[5].offset, blocks[-1].end - 1]
    for offset in [*range(0, blocks[0].end, 7), blocks[0].end - 1, *edges, *rng.integers(blocks[-1].end, size=20)]:
        flip(events, offset, bit := int(rng.integers(8)))
        report = check(copy)
        assert report.status == "damaged" and "events.raw has changed" in report.problems[0], offset
        flip(events, offset, bit)
    assert check(copy).status == "whole"


def test_a_changed_bit_shows_in_every_reader_and_spoils_its_own_cycle(copy):
    flip(copy / "events.raw", offset := in_hold(copy, 2))
    status, text = command("verify", copy.parent)
    assert status == 1 and "events.raw has changed" in text and "Cycle 2 (" in text and "Cycle 1 (" not in text
    (report,) = json.loads(command("verify", copy, "--json")[1])["checked"]
    assert [cycle["index"] for cycle in report["bad_cycles"]] == [2]
    assert report["damage"][0]["end_us"] - report["damage"][0]["start_us"] < 60_000

    text, facts = command("info", copy)[1], json.loads(command("info", copy, "--json")[1])
    assert "Verdict    Reshoot." in text and "3 good, of 4" in text and not facts["take"]["verdict"]["good"]
    assert [cycle["good"] for cycle in facts["cycle_verdicts"]] == [True, True, False, True]

    take = open_take(copy)
    assert not take.verdict.good and bad(take.verdict.cycles) == {2: {"checksum"}}
    assert bad(open_take(copy / "events.raw").cycle_verdicts) == {2: {"checksum"}}
    with pytest.warns(DamageWarning):
        list(take.events())
    take.motion_events(take.cycles[0])

    flip(copy / "events.raw", offset)
    assert open_take(copy).verdict.good


@pytest.mark.parametrize("bare", [False, True])
def test_the_window_reports_the_damage_of_what_it_replays(copy, open_window, wait, bare):
    flip(copy / "events.raw", in_hold(copy, 2))
    with open_window(copy / "events.raw" if bare else copy) as window:
        words = window.findChild(TakeReport).words
        wait(lambda: "Good cycles: 3 of 4. Bad: 2 (checksum)" in words.text())
        assert bare or "Reshoot" in words.text()


def test_damage_in_an_opening_spoils_the_cycles_on_both_sides(copy):
    opening = open_take(copy).cycles[2]
    flip(copy / "events.raw", offset_at(copy, (opening.open_t_us + opening.motion_t_us) // 2))
    assert bad(open_take(copy).cycle_verdicts) == {1: {"checksum"}, 2: {"checksum"}}


def test_damage_in_the_header_spoils_every_cycle(copy):
    flip(copy / "events.raw", 8)
    assert set(bad(open_take(copy).verdict.cycles)) == {0, 1, 2, 3}


def test_damage_reaches_frames_up_to_the_next_keyframe(copy):
    flip(copy / "events.raw", in_hold(copy, 1))
    index = RecordingIndex(Source(copy)).run()
    ((start_us, end_us, damage),) = index.affected_spans()
    assert (start_us, end_us) == (index.cycles[1].motion_t_us, index.cycles[2].motion_t_us)
    assert index.affected_spans(causal=True) == [(damage.start_us, end_us, damage)]


NOISE = np.random.default_rng(0).bytes(9000)


@pytest.mark.parametrize(
    ("removed", "inserted"),
    [(9000, NOISE), (9000, bytes(9000)), (9000, b""), (9001, b""), (0, NOISE[:501])],
    ids=["noise", "zeros", "cut", "odd cut", "insertion"],
)
def test_the_other_cycles_keep_every_event_whatever_befalls_one(original, copy, removed, inserted):
    splice(copy / "events.raw", in_hold(copy, 1), removed, inserted)
    before, after = open_take(original), open_take(copy)
    assert set(bad(after.verdict.cycles)) == {1} and check(copy).status == "damaged"
    for index in (2, 3):
        assert_same(after.motion_events(before.cycles[index]), before.motion_events(before.cycles[index]))


def test_what_is_read_of_a_damaged_take_does_not_depend_on_the_chunks(copy):
    flip(copy / "events.raw", in_hold(copy, 1))
    assert_same(read_events(copy / "events.raw", chunk_bytes=1001), read_events(copy / "events.raw"))


@pytest.mark.parametrize("change", [-1, -300_000, 2])
def test_a_copy_of_another_size_is_damaged(copy, change):
    os.truncate(copy / "events.raw", (copy / "events.raw").stat().st_size + change)
    assert check(copy).status == "damaged" and open_take(copy).verdict.cycles[0].good


@pytest.mark.parametrize("name", ["events.crc32", "journal.jsonl", "take.json", "labels.json"])
def test_a_takes_other_files_are_named_but_spoil_no_cycle(copy, name):
    splice(copy / name, (copy / name).stat().st_size // 2, 1, b"\x00")
    report = check(copy)
    assert len(report.problems) == 1 and name in report.problems[0] and not report.bad_cycles


@pytest.mark.parametrize("name", ["events.raw", "events.crc32", "journal.jsonl", "take.json"])
def test_a_missing_file_is_named(copy, name):
    (copy / name).unlink()
    status, text = command("verify", copy.parent)
    assert status == 1 and name in text


def test_a_take_that_was_cut_off_is_covered_up_to_its_last_sync(tmp_path):
    with Bench(QUICK, **SMALL) as bench:
        folder = bench.engine.record(tmp_path, 9)
        bench.run(2.6)
        sent = bench.engine._takes.sequencer.recorder._queued_bytes
        until(lambda: sum(block.size for block in Checksums(folder / "events.raw").blocks[1:]) == sent)
        assert "still being recorded" in check(folder).losses[0]
        copy = shutil.copytree(folder, tmp_path / "copy", ignore=shutil.ignore_patterns(".*"))
    for name, tail in (("events.raw", b"\x00\x60" * 50), ("events.crc32", b"123,4"), ("journal.jsonl", b'{"ki')):
        with (copy / name).open("ab") as file:
            file.write(tail)
    status, text = command("verify", copy)
    assert status == 3 and "cut off" in text and "100 bytes came after the last sync" in text
    flip(copy / "events.raw", in_hold(copy, 1))
    assert check(copy).status == "damaged" and bad(open_take(copy).verdict.cycles) == {1: {"checksum"}}


def test_a_take_of_the_last_release_is_checked_as_far_as_it_can_be(tmp_path):
    copy = shutil.copytree(FORMAT_1 / "take", tmp_path / "old")
    status, text = command("verify", copy)
    assert status == 0 and "no checksums" in text
    assert [cycle.good for cycle in open_take(copy).verdict.cycles] == [True]
    cycle = open_take(copy).cycles[0]
    places = (place for _, place in EventFile(copy / "events.raw").read(chunk_bytes=1000))
    splice(
        copy / "events.raw", next(p.offset for p in places if p.t_us > cycle.motion_t_us + 50_000), 9000, bytes(9000)
    )
    status, text = command("verify", copy)
    assert status == 1 and "data is missing" in text and "Cycle 0 (" in text
    assert not open_take(copy).verdict.good
    assert (copy / "take.json").read_bytes() == (FORMAT_1 / "take/take.json").read_bytes()


def test_a_batch_keeps_the_good_cycles_of_a_damaged_take_and_verify_checks_its_files(copy, tmp_path):
    flip(copy / "events.raw", in_hold(copy, 2))
    command("export", copy.parent, "--format", "amed", "--out", out := tmp_path / "set", "--fps", 5)
    assert sorted(path.name[-1] for path in out.glob("copy/sequence_*")) == ["0", "1", "3"]
    assert not json.loads((out / "manifest.json").read_text())["takes"][0]["take"]["verdict"]["good"]
    status, text = command("verify", out)
    assert status == 0 and "checksum" in text
    flip(out / "copy/sequence_1/frames/frame_0.png", 100)
    status, text = command("verify", out)
    assert status == 1 and text.count("frame_0.png has changed") == 1


def test_output_among_the_takes_does_not_hide_them(original, copy):
    command("reconstruct", original, "--out", copy.parent / "a.mp4", "--fps", 2, "--mode", "live")
    flip(copy / "events.raw", in_hold(copy, 2))
    checked = json.loads(command("verify", copy.parent, "--json")[1])["checked"]
    assert [(one["kind"], one["status"]) for one in checked] == [("output", "whole"), ("recording", "damaged")]


def test_a_batch_of_the_last_release_is_checked_by_its_manifest():
    status, text = command("verify", FORMAT_1 / "batch")
    assert status == 0 and "0.1.0" in text


def test_a_path_with_nothing_to_verify_is_not_called_whole(tmp_path):
    with pytest.raises(UserError, match="nothing to verify"):
        command("verify", tmp_path)


def lose_data(bench):
    bench.rig.camera.read(0.1), bench.rig.camera.read(0.1)


def slip_the_iris_once(bench):
    aperture, bench.rig.motor.aperture = bench.rig.motor.aperture, lambda t: 0.25
    bench.run(0.9)
    bench.rig.motor.aperture = aperture


@pytest.mark.parametrize(
    ("strike", "kind", "status"),
    [(lose_data, "lost_data", "incomplete"), (slip_the_iris_once, "missed_opening", "whole")],
)
def test_a_mishap_while_recording_spoils_only_its_cycle(tmp_path, strike, kind, status):
    with Bench(QUICK, **SMALL) as bench:
        bench.engine.record(tmp_path, 4)
        bench.run(1.9)
        strike(bench)
        folder = bench.finish_take().folder
    assert bad(Source(folder).take.verdict.cycles) == bad(open_take(folder).cycle_verdicts) == {1: {kind}}
    assert check(folder).status == status


@pytest.mark.parametrize(
    ("sensor", "last_aperture", "spoiled"), [(None, 0.06, [1]), (SensorModel(readout_hz=60), 1, [0, 1])]
)
def test_a_failed_keyframe_is_found_in_a_bare_file_too(tmp_path, sensor, last_aperture, spoiled):
    with Bench(QUICK, sensor=sensor) as bench:
        bench.engine.record(tmp_path, 2)
        bench.run(2.25)
        aperture = bench.rig.motor.aperture
        bench.rig.motor.aperture = lambda t: min(aperture(t), last_aperture) if t > 2.36 else aperture(t)
        take = bench.finish_take()
    bare = shutil.copy(take.folder / "events.raw", tmp_path / "bare.raw")
    expected = {index: {"failed_keyframe"} for index in spoiled}
    assert bad(take.verdict.cycles) == bad(open_take(bare).cycle_verdicts) == expected


def test_a_bare_file_of_a_partly_black_scene_has_good_cycles(data):
    verdicts = open_take(data / "rig/sample.raw").cycle_verdicts
    assert len(verdicts) >= 2 and not bad(verdicts)


def test_record_has_an_exit_status_for_reshoot(tmp_path):
    options = "--camera", "sim", "--size", "96x64", "--cycles", 1, "--period", 0.5, "--scene", "white"
    status, text = command("record", *options, "--out", tmp_path, "--aperture", 0.01)
    assert status == 3 and not open_take(text.strip()).verdict.good


@pytest.mark.parametrize("from_a_take", [True, False])
def test_another_cameras_calibration_is_refused(original, tmp_path, from_a_take):
    def saved(serial):
        conditions = DriftConditions(camera=serial, lens="", biases={}, zoom=None, aperture=0.25, speed=1)
        known = {"conditions": conditions} if from_a_take else {"conditions": None, "camera_serial": serial}
        calibration = DriftCalibration(made=datetime.now(UTC), openings=3, matrix=[[0, 0]] * 2, **SMALL, **known)
        calibration.save(tmp_path / "drift.json")
        return tmp_path / "drift.json"

    for path in (original, original / "events.raw"):
        with pytest.raises(UserError, match="is for camera 00050610"):
            Source(path, saved("00050610"))
        assert Source(path, saved(Source(path).serial)).drift is not None
        assert Source(path, saved("")).drift is not None


def counted_stream(intervals):
    """Takes each interval's events in the file, and its two counts."""
    words = [0x8000]
    for index, (events, *counts) in enumerate(intervals):
        words += [0x0000, *[0x2000] * events, 0x6000 | 200 * (index + 1)]
        for kind, count in zip((0xE014, 0xE016), counts, strict=True):
            words += [kind, 0xF000 | count & 0xFFF, 0xF000 | count >> 12, 0x7000]
    return np.array([*words, *[0x2000] * 3000], "<u2").tobytes()


@pytest.mark.parametrize("chunk", [3, 1 << 20])
def test_the_counters_are_exact_for_whole_intervals_and_ignore_the_edges(chunk):
    data = counted_stream([(10, 9000, 9000), (50, 50, 50), (47, 50, 50), (50, 50, 50), (50, 55, 50)])
    decoder = Evt3Decoder(Size(64, 64))
    losses = [loss for at in range(0, len(data), chunk) for loss in decoder.feed(data[at : at + chunk]).losses]
    assert sorted(losses) == [(LossKind.DROPPED, 800, 1001, 5), (LossKind.LOST, 400, 601, 3)]


def test_a_converter_that_writes_no_time_words_in_a_silence_has_lost_nothing(tmp_path):
    words = [word for high in range(0, 40, 4) for word in (0x8000 | high, 0x6000, 0x0000, 0x2000)]
    words = [0x8FFE, 0x8FFF, *words[:1], *words]
    (path := tmp_path / "a.raw").write_bytes(evt3_header(Size(64, 64)) + np.array(words, "<u2").tobytes())
    index = RecordingIndex(Source(path)).run()
    assert index.time_jumps == 9 and not index.damage


@pytest.mark.parametrize("share", [0.3, 0.5, 0.6, 0.7])
def test_a_real_file_that_starts_in_mid_burst_has_lost_nothing(data, tmp_path, share):
    file = EventFile(data / "openings/evtemmap_hdr.raw")
    content = file.path.read_bytes()
    words = np.frombuffer(content[-file.data_bytes :], "<u2")
    highs = np.flatnonzero(words >> 12 == TIME_HIGH)
    start = highs[highs.searchsorted(share * len(words))]
    (path := tmp_path / "cut.raw").write_bytes(content[: -file.data_bytes] + words[start:].tobytes())
    index = RecordingIndex(Source(path)).run()
    assert index.events > 200_000 and (index.lost_after_sensor, index.dropped_by_sensor, index.damage) == (0, 0, [])
