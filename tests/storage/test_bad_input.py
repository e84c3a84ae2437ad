"""Damaged and oversized input. AE2VID_FUZZ sets the number of examples."""

import os
import shutil
import struct
import subprocess
import sys
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from capture_app.analysis.recording_index import RecordingIndex
from capture_app.quality.recovery import recover
from capture_app.reconstruction.runtime.bundle import BUILT_IN
from capture_app.storage.source import Source
from drivers.errors import UserError
from drivers.formats.dat import DatDecoder
from drivers.formats.events import Events, Size
from drivers.formats.evt2 import Evt2Decoder
from drivers.formats.evt3 import WRAP_US, Evt3Decoder
from drivers.formats.evt3_writer import Evt3Writer
from drivers.formats.files import EventFile
from drivers.formats.header import evt3_header
from tests.bench import RELEASED, assert_same, peer_events

APP = Path(__file__).parents[2] / "app.py"
SIZE = Size(100, 40)

fuzzed = settings(deadline=None, derandomize=True, database=None, max_examples=int(os.environ.get("AE2VID_FUZZ", 60)))
keys = st.sampled_from(["format", "evt", "geometry", "system_ID", "Version", "Width", "Height", "roi", "end"])
values = st.sampled_from(
    ["EVT3", "EVT2;height=9;width=9", "EVT3;width=", "3.0", "2.0", "33x1", "0x0", "21", "2", "1,1,4,4", "²x²"]
)
headers = st.lists(st.tuples(keys, values | st.text(max_size=12)), max_size=5)
words = st.lists(st.tuples(st.integers(0, 15), st.integers(0, 40) | st.integers(0, 4095)), max_size=60)


@fuzzed
@given(headers, st.sampled_from([b"", b"% evt 3.0\n", b"% evt 2.0\n"]), words, st.binary(max_size=9), st.booleans())
def test_any_file_is_read_or_refused(tmp_path_factory, header, encoding, words, tail, dat):
    path = tmp_path_factory.getbasetemp() / ("fuzzed.dat" if dat else "fuzzed.raw")
    text = "".join(f"% {key} {value}\n" for key, value in header).encode()
    path.write_bytes(
        encoding + text + b"\x0c\x08" * dat + b"".join(struct.pack("<H", k << 12 | v) for k, v in words) + tail
    )
    with suppress(UserError):
        source = Source(path)
        events = Events.join([packet.events for packet in source.packets()])
        assert events.x.max(initial=0) < source.size.width and events.y.max(initial=0) < source.size.height
        if len(events) and np.ptp(events.t) < 100e6:
            assert RecordingIndex(source).run().events == len(events)


@fuzzed
@given(
    st.lists(
        st.tuples(st.integers(0, 3000), st.integers(0, 39), st.integers(0, 1), st.sets(st.integers(0, 99), min_size=1)),
        min_size=1,
        max_size=8,
    ),
    st.integers(2, 999),
)
def test_written_events_come_back_in_any_chunks_and_in_evt3(tmp_path_factory, runs, chunk_bytes):
    start = WRAP_US - 5000
    times = start + np.cumsum([run[0] for run in runs])
    t, x, y, p = np.array([(t, x, y, p) for t, (_, y, p, xs) in zip(times, runs, strict=True) for x in sorted(xs)]).T
    events = Events(t, x.astype(np.uint16), y.astype(np.uint16), p.astype(np.uint8))
    path = tmp_path_factory.getbasetemp() / "written.raw"
    path.write_bytes(evt3_header(SIZE) + Evt3Writer(SIZE, start).encode(events, int(t[-1]) + 1))
    assert_same(Events.join([packet.events for packet, _ in EventFile(path).read(chunk_bytes=chunk_bytes)]), events)
    assert_same(peer_events(path), events)


@pytest.mark.parametrize("kind", [Evt3Decoder, Evt2Decoder, DatDecoder])
@fuzzed
@given(st.integers(1, 97), st.integers(0, 2**32 - 1))
def test_one_corrupt_time_leaves_the_rest_in_place(kind, place, noise):
    t = 10_000_000 + 4096 * np.arange(100)
    records, bits = {
        Evt3Decoder: (np.stack([0x8000 | t >> 12, 0 * t, 0x6000 | t & 0xFFF, 0x2000 + 0 * t], 1).astype("<u2"), 0xFFF),
        Evt2Decoder: (np.stack([8 << 28 | t >> 6, (t & 63) << 22], 1).astype("<u4"), 0xFFFFFFF),
        DatDecoder: (np.stack([t, 0 * t], 1).astype("<u4"), 0xFFFFFFFF),
    }[kind]
    records[place, 0] ^= noise & bits
    decoded = kind(SIZE).feed(records.tobytes(), last=True).events.t
    np.testing.assert_array_equal(np.delete(decoded, place), np.delete(t, place))
    assert abs(decoded[place] - t[place]) < 80_000


def test_a_damaged_journal_does_not_keep_a_take_shut(take, tmp_path):
    copy = shutil.copytree(take, tmp_path / "copy")
    entries = Source(copy).journal
    with (copy / "journal.jsonl").open("ab") as file:
        file.write(b'{"kind": "opening", "host_s": 0, "t_us": 0}\n\xff\n' + b"[" * 1_000_000)
    assert Source(copy).journal == entries and not RecordingIndex(Source(copy)).run().missed_openings


def test_a_copy_that_was_cut_short_is_not_called_good(take, tmp_path):
    copy = shutil.copytree(take, tmp_path / "copy")
    os.truncate(copy / "events.raw", 500_000)
    assert not (verdict := recover(copy).verdict).good and "has 500,000 bytes" in str(verdict)


def sparse(path, size, start=b""):
    path.write_bytes(start)
    os.truncate(path, size)
    return path


def oversized(kind, folder, take):
    """Returns the arguments of a command that meets something too large."""
    sequence = shutil.copytree(RELEASED / "sequence", folder / "sequence")
    if kind == "sensor":
        return "info", sparse(folder / "a.raw", 100, b"% evt 3.0\n% geometry 99999x99999\n% end\n")
    if kind == "header":
        return "info", sparse(folder / "a.raw", 8 << 30, b"% evt 3.0\n% note ")
    if kind == "take.json":
        return "info", sparse(shutil.copytree(take, folder / "take") / "take.json", 8 << 30).parent
    if kind == "biases":
        return (
            "record",
            "--camera",
            "sim",
            "--out",
            folder,
            "--cycles",
            1,
            "--biases",
            sparse(folder / "a.bias", 8 << 30),
        )
    if kind == "model":
        bundle = sparse(shutil.copytree(BUILT_IN / "compact", folder / "model") / "step.onnx", 8 << 30).parent
        return "reconstruct", take, "--out", folder / "out", "--model", bundle
    if kind == "picture":
        head = b"IHDR" + struct.pack(">IIBBBBB", 30_000, 30_000, 8, 0, 0, 0, 0)
        (sequence / "frames/frame_0.png").write_bytes(
            b"\x89PNG\r\n\x1a\n\0\0\0\r" + head + struct.pack(">I", zlib.crc32(head))
        )
    else:
        with zipfile.ZipFile(next((sequence / "events").iterdir()).with_suffix(".npz"), "w") as archive:
            archive.writestr("arr_0.npy", b"")
            archive.filelist[0].file_size = 8 << 30
    return "info", sequence


@pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory is Linux's")
@pytest.mark.parametrize("kind", ["sensor", "header", "take.json", "biases", "model", "picture", "table"])
def test_what_is_too_large_is_refused_under_a_cap_on_memory(kind, take, tmp_path):
    command = ["prlimit", f"--data={1 << 30}", sys.executable, APP, *map(str, oversized(kind, tmp_path, take))]
    result = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"})
    assert result.returncode == 1 and len(result.stderr.splitlines()) == 1
    assert any(words in result.stderr for words in ("2048", "longer than", "the limit")), result.stderr
