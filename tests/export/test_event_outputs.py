"""Events as text and as RAW, and frames at given times."""

from pathlib import Path

import cv2
import numpy as np
import pytest
from typer.testing import CliRunner

from benchmarks.file_writers import write_hqf
from capture_app.analysis.recording_index import RecordingIndex
from capture_app.api import open_take
from capture_app.cli import app
from capture_app.storage.source import Source
from drivers.datasets.readers import FORMATS
from drivers.datasets.time_lists import read_time_list
from drivers.errors import UserError
from drivers.formats.events import TRIGGER, Events, Size
from drivers.formats.evt3 import WRAP_US
from drivers.formats.evt3_writer import Evt3Writer
from drivers.formats.header import evt3_header
from drivers.sim.scene import open_scene
from drivers.sim.shoot import iris_curve, shoot
from tests.bench import assert_same, peer_events, read_events

SIZE = Size(64, 48)
START_US = WRAP_US - 700_000
RISING = START_US + np.arange(100_000, 1_300_000, 100_000) + 17


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    """One opening, a wrap of the clock, and a frame camera's pulses, of which the last follows the last event."""
    events = Events.join([packet.events for packet in shoot(SIZE, open_scene("demo", SIZE), iris_curve([0.4]), 1.2)])
    events.t[:] += START_US
    edges = np.array([(t_us + 5000 * late, 1 - late, 0) for t_us in RISING for late in (0, 1)], TRIGGER)
    stream = Evt3Writer(SIZE, START_US).encode(events, START_US + 1_206_000, edges)
    (path := tmp_path_factory.mktemp("outputs") / "a.raw").write_bytes(evt3_header(SIZE) + stream)
    return path, events, edges


def stamps(folder):
    return np.loadtxt(folder / "timestamps.txt", np.int64).tolist()


def test_text_is_as_e2vid_reads_it(recording, tmp_path):
    path, events, _ = recording
    run("export", path, "--format", "e2vid", "--out", tmp_path)
    size, *lines = (tmp_path / "a.txt").read_text().splitlines()
    assert size == "64 48"
    assert lines == [f"{t / 1e6:.6f} {x} {y} {p}" for t, x, y, p in zip(*events.columns, strict=True)]


@pytest.mark.parametrize(("start", "end", "origin_us"), [(16.3, 17.1, 0), (16.9, 99, WRAP_US)])
def test_a_trimmed_raw_file_holds_just_that_stretch(start, end, origin_us, recording, tmp_path):
    path, events, edges = recording
    result = run("export", path, "--format", "raw", "--start", start, "--end", end, "--out", out := tmp_path / "b.raw")
    kept = events[(events.t >= start * 1e6) & (events.t < end * 1e6)]
    kept.t[:] -= origin_us
    assert_same(read_events(out), kept)
    assert_same(peer_events(out), kept)
    index, own = RecordingIndex(Source(out)).run(), edges["t"][(edges["t"] >= start * 1e6) & (edges["t"] < end * 1e6)]
    assert index.trigger_edges["t"].tolist() == (own - origin_us).tolist() and not index.time_jumps
    assert ("16,777,216 µs less" in result.stderr) == bool(origin_us)


def test_a_stretch_without_events_is_refused_with_the_recordings_span(recording, tmp_path):
    with pytest.raises(UserError, match=r"runs from 16\.0"):
        run("export", recording[0], "--format", "raw", "--start", 0, "--end", 1, "--out", tmp_path / "b.raw")
    assert not (tmp_path / "b.raw").exists()


def test_lost_data_still_shows_in_a_trimmed_file(recording, tmp_path):
    data = recording[0].read_bytes()
    (path := tmp_path / "a.raw").write_bytes(data[:-40_000] + data[-30_000:])
    assert "Damaged from" in run("export", path, "--format", "raw", "--out", out := tmp_path / "b.raw").stderr
    assert RecordingIndex(Source(out)).run().damage == RecordingIndex(Source(path)).run().damage != []


def test_frames_at_trigger_edges(recording, tmp_path):
    path = recording[0]
    result = run("reconstruct", path, "--at", "triggers", "--out", tmp_path / "rising")
    skipped = int(np.searchsorted(RISING, RecordingIndex(Source(path)).run().cycles[0].motion_t_us))
    assert 0 < skipped < 8 and stamps(tmp_path / "rising") == RISING[skipped:].tolist()
    assert f"Frame 0 is for time number {skipped}," in result.stderr
    run("reconstruct", path, "--at", "triggers", "--edge", "falling", "--out", tmp_path / "falling")
    assert stamps(tmp_path / "falling") == (RISING[skipped:] + 5000).tolist()


@pytest.mark.parametrize(("form", "scale"), [("%d", 1), ("%.6f", 1e-6), ("%d", 1000)])
def test_frames_at_listed_times_are_those_of_the_same_rate(form, scale, recording, tmp_path):
    run("reconstruct", recording[0], "--fps", 10, "--out", tmp_path / "rate")
    np.savetxt(listing := tmp_path / "times.txt", np.array(stamps(tmp_path / "rate")) * scale, form)
    run("reconstruct", recording[0], "--at", listing, "--out", tmp_path / "listed")
    assert stamps(tmp_path / "listed") == stamps(tmp_path / "rate")
    for picture in (tmp_path / "rate/frames").iterdir():
        assert (tmp_path / "listed/frames" / picture.name).read_bytes() == picture.read_bytes()


@pytest.mark.parametrize("mode", ["full", "live"])
def test_frames_at_a_recordings_own_frames(mode, recording, tmp_path):
    times, picture = (RISING[5::2]).tolist(), np.tile(np.arange(64, dtype=np.uint8) * 4, (48, 1))
    write_hqf(path := tmp_path / "a.h5", SIZE, [recording[1]], [(t_us, picture) for t_us in times])
    (listing := tmp_path / "times.csv").write_text(
        "frame,time_us\n" + "".join(f"{n},{t}\n" for n, t in enumerate(times))
    )
    run("reconstruct", path, "--at", listing, "--mode", mode, "--out", tmp_path / "out")
    assert stamps(tmp_path / "out") == times
    assert np.abs(cv2.imread(str(tmp_path / "out/frames/000000.png"), 0) - picture.astype(int)).mean() < 10


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("16900000\n16800000\n", "must rise"),
        ("0.1\n0.2\n", "runs from 160"),
        ("16,9\n16,95\n", "Line 1 .* decimal mark"),
        ("16900000\nlater\n", "Line 2"),
        ("16100000\n", "No keyframe .* comes before"),
    ],
)
def test_a_wrong_list_of_times_is_named(text, cause, recording, tmp_path):
    (listing := tmp_path / "times.txt").write_text(text)
    with pytest.raises(UserError, match=cause):
        run("reconstruct", recording[0], "--at", listing, "--out", tmp_path / "out")


@pytest.mark.parametrize(
    ("text", "unit"),
    [
        ("1.5\r\n2.25", None),
        ("# The times of take 3\n0 1.5\n1 2.25\n", None),
        ("\ufeffExposure;Time (s);File\n0,01;1,5;a.png\n0,01;2,25;b.png\n", "s"),
        ("t_ms,frame\n1.5,7\n2.25,9\n", "ms"),
        ("# timestamp filename\n1.5 a.png\n2.25 b.png\n", None),
    ],
)
def test_lists_of_times_as_people_save_them(text, unit, tmp_path):
    (path := tmp_path / "times.csv").write_bytes(text.encode())
    found = read_time_list(path)
    assert (found.times.tolist(), found.unit) == ([1.5, 2.25], unit)


def test_the_manual_lists_the_table_of_readers():
    manual = (Path(__file__).parents[2] / "docs/formats.md").read_text(encoding="utf-8")
    for kind in FORMATS:
        paths = [*(f"`{suffix}`" for suffix in kind.suffixes), *["a folder"] * bool(kind.markers)]
        assert f"| {kind.name} | {', '.join(paths)} | {kind.details} |" in manual


def test_python_gives_the_same_triggers_and_frames(recording):
    path, _, edges = recording
    opened = open_take(path)
    assert opened.triggers.tolist() == edges.tolist() and opened.notes == []
    at_triggers, listed = (list(opened.frames(at=at)) for at in ("triggers", RISING))
    assert [frame.t_us for frame in listed] == RISING[opened.cycles[0].motion_t_us < RISING].tolist()
    np.testing.assert_array_equal([frame.picture for frame in at_triggers], [frame.picture for frame in listed])
    assert len(list(opened.frames())) > len(listed)


def test_python_and_the_commands_take_a_unit(tmp_path):
    t = np.sort(np.random.default_rng(0).integers(0, 900_000_000, 3000))
    np.savez(path := tmp_path / "a.npz", t=t, x=t % 64, y=t % 47, p=t % 2)
    with pytest.raises(UserError, match="--time-unit"):
        run("info", path)
    last_us = (int(t[-1]) + 500) // 1000
    assert f"to {last_us / 1e6:.6f} s" in run("info", path, "--time-unit", "ns").stdout
    assert next(open_take(path, time_unit="ns").events()).t[-1] == last_us
    run("export", path, "--format", "raw", "--time-unit", "ns", "--out", tmp_path)
    assert read_events(tmp_path / "a.raw").t[-1] == last_us
