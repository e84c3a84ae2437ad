import json
import shutil
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest

from capture_app.acquisition.ring_buffer import RingBuffer
from capture_app.analysis.recording_index import RecordingIndex
from capture_app.quality.scoring import scored
from capture_app.quality.verdict import judge
from capture_app.schema.schedule import Schedule
from capture_app.schema.take import Ending
from capture_app.storage.source import Source
from drivers.errors import FormatError, UserError
from drivers.formats.evt3 import WRAP_US
from tests.bench import Bench, assert_same, peer_events, read_events

QUICK = Schedule(period=0.8)


def cycles(folder):
    return RecordingIndex(Source(folder)).run().cycles


@pytest.mark.parametrize("pressed", [0.1, 0.2, 0.35, 0.7])
def test_a_take_holds_whole_cycles_whenever_it_is_started(tmp_path, pressed):
    with Bench(QUICK) as bench:
        bench.engine.set_cycling(True)
        bench.run(pressed)
        take = bench.record(tmp_path, 2)
    found = cycles(take.folder)
    assert take.verdict.good and take.ending is Ending.COMPLETED
    assert len(found) == 3 and found[0].prior_close_t_us and found[-1].close_t_us is None
    assert np.diff([cycle.open_t_us for cycle in found]) == pytest.approx(800_000, abs=10_000)


@pytest.mark.parametrize("start_us", [WRAP_US - 100_000, WRAP_US - 1_500_000, WRAP_US - 505_000])
def test_every_time_is_on_the_files_own_clock(tmp_path, start_us):
    with Bench(QUICK, start_us=start_us) as bench:
        bench.run(0.5)
        folder = bench.record(tmp_path, 2).folder
    source, events = Source(folder), read_events(folder / "events.raw")
    commands = [entry.t_us for entry in source.journal if entry.kind == "opening"]
    assert [cycle.open_t_us for cycle in cycles(folder)] == pytest.approx(commands, abs=30_000)
    assert events.t[0] < WRAP_US and abs(events.t[0] + source.take.clock_offset_us - start_us - 500_000) < 20_000
    assert_same(peer_events(folder / "events.raw"), events)


def test_the_file_holds_the_cameras_bytes_however_they_arrive(tmp_path):
    with Bench(QUICK) as bench:
        read, sent, waiting, rng = bench.rig.camera.read, bytearray(), bytearray(), np.random.default_rng(0)

        def ragged(timeout):
            waiting.extend(read(timeout))
            chunk = bytes(waiting[: max(len(waiting) - rng.integers(100), 0)])
            del waiting[: len(chunk)]
            sent.extend(chunk)
            return chunk

        bench.rig.camera.read = ragged
        folder = bench.record(tmp_path, 1).folder
    data = (folder / "events.raw").read_bytes().split(b"% end\n")[1]
    assert data[1] >> 4 == 8 and len(data) > 0.9 * len(sent) and data[2000:] in sent


def test_a_change_in_mid_take_is_journalled(tmp_path):
    with Bench(QUICK) as bench:
        bench.engine.record(tmp_path, 2)
        bench.run(0.8)
        bench.engine.set_schedule(Schedule(period=1.2))
        folder = bench.finish_take().folder
    source = Source(folder)
    assert [entry.details["period"] for entry in source.journal if entry.kind == "schedule"] == [1.2]
    assert source.take.schedule == QUICK
    assert np.diff([cycle.open_t_us for cycle in cycles(folder)]) == pytest.approx([800_000, 1_200_000], abs=10_000)


@pytest.mark.parametrize("after", [0.0, 0.45, 0.6, 2.0])
def test_stop_ends_on_an_opening_without_waiting_out_the_period(tmp_path, after):
    with Bench(Schedule(period=30)) as bench:
        bench.engine.record(tmp_path)
        bench.run(after)
        bench.engine.stop()
        take = bench.finish_take()
        assert bench.clock.now() < after + 2
    assert take.verdict.good and len(cycles(take.folder)) == 2


def test_a_second_stop_ends_at_once(tmp_path):
    with Bench(Schedule(period=30)) as bench:
        bench.engine.record(tmp_path)
        bench.run(1.5)
        bench.engine.stop()
        bench.engine.stop()
        take = bench.finish_take()
    assert take.ending is Ending.STOPPED and "no whole cycle" in str(take.verdict)


def test_a_real_lens_rests_when_idle_but_never_in_a_take(tmp_path):
    with Bench(QUICK, real_lens=True) as bench:  # It may idle for 3 s.
        bench.engine.set_cycling(True)
        bench.run(2)
        assert bench.engine.status().cycling
        bench.run(2)
        assert not bench.engine.status().cycling and bench.rig.motor.aperture(bench.clock.now()) == 0.25
        assert len(cycles(bench.record(tmp_path, 6).folder)) == 7


@pytest.mark.parametrize(
    ("part", "attribute", "value", "reason"),
    [
        ("camera", "plugged_in", False, "camera is disconnected"),
        ("bridge", "plugged_in", False, "lens is disconnected"),
        ("motor", "jammed", True, "stalled"),
    ],
)
def test_a_fault_leaves_a_readable_take_that_says_why(tmp_path, part, attribute, value, reason):
    with Bench(QUICK) as bench:
        bench.engine.record(tmp_path, 5)
        bench.run(1.7)
        setattr(getattr(bench.rig, part), attribute, value)
        take = bench.finish_take()
        with pytest.raises(UserError, match=reason):
            bench.engine.record(tmp_path)
    stored = Source(take.folder).take
    assert stored.ending is Ending.FAILED and not stored.verdict.good and reason in str(stored.verdict)
    assert len(cycles(take.folder)) == 2


def test_an_opening_that_never_came_spoils_the_verdict(tmp_path):
    with Bench(QUICK, scene="dark") as bench:
        take = bench.record(tmp_path, 1)
    assert "2 commanded opening(s) never came" in str(take.verdict)


def test_recording_ends_before_the_disk_is_full(tmp_path, monkeypatch):
    monkeypatch.setattr("capture_app.acquisition.recorder._SYNC_EVERY", 0.001)
    with Bench(QUICK) as bench:
        bench.engine.record(tmp_path)
        bench.run(1)
        monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1 << 20))
        assert "disk is nearly full" in str(bench.finish_take().verdict)
        with pytest.raises(UserError, match="Only 1 MB are free"):
            bench.engine.record(tmp_path)


def test_takes_begun_in_one_second_get_folders_of_their_own(tmp_path):
    with Bench(QUICK, width=32, height=32) as bench:
        assert len({bench.record(tmp_path, 1).folder for _ in range(3)}) == 3


def test_a_take_cut_off_anywhere_opens(take, tmp_path):
    copy = shutil.copytree(take, tmp_path / "copy")
    for name in ("events.raw", "journal.jsonl"):
        content = (copy / name).read_bytes()
        (copy / name).write_bytes(content[: len(content) * 3 // 4 | 1])
    assert len(cycles(copy)) == 2 and len(Source(copy).journal) > 4


def test_missing_data_spoils_the_verdict(take, tmp_path):
    copy = shutil.copytree(take, tmp_path / "copy")
    content = (copy / "events.raw").read_bytes()
    (copy / "events.raw").write_bytes(content[:-40_000] + content[-10_000:])
    source = Source(copy)
    assert "Data is missing in 1 place" in str(judge(scored(source), source.take))


def test_a_take_from_a_later_release_is_refused_by_version(take, tmp_path):
    copy = shutil.copytree(take, tmp_path / "copy")
    (copy / "take.json").write_text(json.dumps({"format": 7}))
    with pytest.raises(FormatError, match="format version 7"):
        Source(copy)


def test_the_ring_wraps_and_tells_a_slow_reader():
    with closing(RingBuffer(capacity=10)) as writer, closing(RingBuffer(writer.name)) as reader:
        for chunk in (b"abcdef", b"ghijkl"):
            writer.write(chunk, 1)
            assert reader.read(4) + reader.read(100) == chunk
        writer.write(b"0123456789ab", 2)
        assert reader.read(100) is None and reader.skip() == 2
        writer.write(b"xy", 3)
        assert reader.read(100) == b"xy"
