import struct
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from drivers.errors import FormatError
from drivers.formats.dat import DatDecoder
from drivers.formats.events import Events, Size
from drivers.formats.evt2 import Evt2Decoder
from drivers.formats.evt3 import WRAP_US, Evt3Decoder
from drivers.formats.evt3_writer import Evt3Writer
from drivers.formats.files import EventFile
from drivers.formats.header import evt3_header
from tests.bench import assert_same, peer_events, read_events

SIZE = Size(100, 40)


def pack(*words):
    return struct.pack(f"<{len(words)}H", *words)


def decode(*words):
    packet = Evt3Decoder(SIZE).feed(pack(*words), last=True)
    return [tuple(map(int, event)) for event in zip(*packet.events.columns, strict=True)]


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        pytest.param([0x0001, 0x6005, 0x2001, 0x8001, 0x2002, 0x0003, 0x2804], [(4096, 4, 3, 1)], id="mid-stream"),
        pytest.param([0x8001, 0x0000, 0x6009, 0x8001, 0x2000], [(4105, 0, 0, 0)], id="a repeated high keeps low"),
        pytest.param([0x8001, 0x0000, 0x6009, 0x8002, 0x2000], [(8192, 0, 0, 0)], id="a new high clears low"),
        pytest.param([0x8FFF, 0x0000, 0x8000, 0x2000], [(WRAP_US, 0, 0, 0)], id="wrap"),
        pytest.param([0x8005, 0x0000, 0x8003, 0x2000], [(3 * 4096, 0, 0, 0)], id="a small step back is obeyed"),
        pytest.param([0x8000, 0x0000, 0x6FFF, 0x6001, 0x2000], [(1, 0, 0, 0)], id="low never carries"),
        pytest.param([0x8000, 0x0028, 0x2000, 0x0801, 0x2000, 0x0001, 0x1000, 0x2000], [], id="bad rows"),
        pytest.param([0x8000, 0x0000, 0x27D0, 0x3060, 0x4018], [(0, 99, 0, 0)], id="bad columns"),
        pytest.param([0x8000, 0x0000, 0x4FFF], [], id="a vector without a base"),
        pytest.param(
            [0x8000, 0x0002, 0x3800, 0x4001, 0x2005, 0x5080, 0x4002],
            [(0, 0, 2, 1), (0, 5, 2, 0), (0, 19, 2, 1), (0, 21, 2, 1)],
            id="vectors word by word",
        ),
        pytest.param([0x8000, 0x0000, 0xE014, 0xF001, 0x7000, 0x9999, 0x2001], [(0, 1, 0, 0)], id="other words"),
        pytest.param([0x8BB8, 0x0000, 0x800A, 0x8BB8, 0x2000], [(3000 * 4096, 0, 0, 0)], id="one corrupt high"),
        pytest.param([0x8BB8, 0x0000, 0x800A, 0x800A, 0x2000], [(WRAP_US + 40960, 0, 0, 0)], id="a true jump"),
    ],
)
def test_evt3_rules(words, expected):
    assert decode(*words) == expected


def test_evt3_reports_triggers_gaps_and_strays():
    packet = Evt3Decoder(SIZE).feed(pack(0x8001, 0x6002, 0xA301, 0x8002, 0x8005, 0x0000, 0x27D0), last=True)
    assert packet.triggers.tolist() == [(4098, 1, 3)]
    assert (packet.time_jumps, packet.out_of_range, packet.until_us) == (1, 1, 5 * 4096)


@pytest.mark.parametrize("kind", [Evt3Decoder, Evt2Decoder, DatDecoder])
@settings(deadline=None, derandomize=True, database=None, max_examples=60)
@given(seed=st.integers(0, 1000), cuts=st.lists(st.integers(0, 4000), max_size=20))
def test_random_bytes_decode_alike_however_they_are_cut(kind, seed, cuts):
    size = Size(1500, 1500)
    data = np.random.default_rng(seed).bytes(4000)
    whole = kind(size).feed(data, last=True).events
    decoder, edges = kind(size), [0, *sorted(cuts), len(data)]
    parts = [decoder.feed(data[start:end]).events for start, end in pairwise(edges)]
    assert_same(Events.join([*parts, decoder.feed(b"", last=True).events]), whole)
    assert whole.x.max(initial=0) < size.width and whole.y.max(initial=0) < size.height


@pytest.fixture
def written(tmp_path):
    """Scattered events across a wrap, and whole rows that become vectors."""
    rng = np.random.default_rng(0)
    start = WRAP_US - 50_000
    t = np.concatenate([rng.integers(start, start + 200_000, 3000), np.repeat(start + np.arange(20) * 7001, 100)])
    x = np.concatenate([rng.integers(0, 100, 3000), np.tile(np.arange(100), 20)])
    y = np.concatenate([rng.integers(0, 40, 3000), np.repeat(np.arange(20), 100)])
    p = np.concatenate([rng.integers(0, 2, 3000), np.repeat(np.arange(20) % 2, 100)])
    events = Events(t, x.astype(np.uint16), y.astype(np.uint16), p.astype(np.uint8))[np.argsort(t, kind="stable")]
    writer = Evt3Writer(SIZE, start)
    early, late = events.split(start + 77_777)
    data = writer.encode(early, start + 77_777) + writer.encode(late, start + 200_000)
    path = tmp_path / "written.raw"
    path.write_bytes(evt3_header(SIZE) + data)
    return path, events, np.frombuffer(data, "<u2")


def test_written_events_come_back_here_and_in_an_independent_decoder(written):
    path, events, _ = written
    assert_same(read_events(path, chunk_bytes=333), events)
    assert_same(peer_events(path), events)


def test_vectors_are_written_as_whole_groups_inside_the_sensor(written):
    words = written[2]
    kinds = words >> 12
    bases = np.flatnonzero(kinds == 3)
    assert len(bases) == 20 * 3 and np.count_nonzero((kinds == 4) | (kinds == 5)) == 3 * len(bases)
    assert (kinds[bases[:, None] + [1, 2, 3]] == [4, 4, 5]).all()
    assert ((words[bases] & 0x7FF) + 32 <= SIZE.width).all()


def test_time_advances_through_silent_wraps():
    packet = Evt3Decoder(SIZE).feed(Evt3Writer(SIZE).encode(Events.allocate(), 2 * WRAP_US + 5000))
    assert (packet.until_us, packet.time_jumps) == (2 * WRAP_US + 4096, 0)


def test_reading_resumes_from_a_bookmark_after_a_wrap(written):
    path, events, _ = written
    place = next(place for _, place in EventFile(path).read(chunk_bytes=1000) if place.t_us > WRAP_US)
    rest = read_events(path, start=place)
    assert 0 < len(rest) < len(events)
    assert_same(rest, events[-len(rest) :])


@pytest.mark.parametrize(
    ("header", "encoding", "size"),
    [
        (b"% Date 2020-09-25 07:48:29\n% evt 3.0\n% system_ID 48\n", "EVT3", (1280, 720)),
        (b"% system_ID 21\n", "EVT2", (640, 480)),
        (b"% format EVT3\r\n% geometry  320x240\r\n% end\r\n", "EVT3", (320, 240)),
        ("% note Größe\n% format EVT3;height=48;width=64\n% end\n".encode(), "EVT3", (64, 48)),
    ],
)
def test_headers_of_every_age(tmp_path, header, encoding, size):
    (path := tmp_path / "a.raw").write_bytes(header + b"\x25\x20\x0a\x80")  # Data that begins like a header line.
    file = EventFile(path)
    assert (file.encoding, file.size, file.data_bytes) == (encoding, size, 4)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "no header"),
        (b"% format EVT4;height=720;width=1280\n% end\n", "EVT4"),
        (b"% format EVT3;height=99999;width=1280\n% end\n", "1 to 2048"),
    ],
)
def test_unreadable_files_are_refused_by_cause(tmp_path, content, cause):
    (path := tmp_path / "a.raw").write_bytes(content)
    with pytest.raises(FormatError, match=cause):
        EventFile(path)


def test_a_file_of_random_bytes_is_refused(tmp_path):
    (path := tmp_path / "a.raw").write_bytes(evt3_header(Size(1280, 720)) + np.random.default_rng(0).bytes(300_000))
    with pytest.raises(FormatError, match="damaged"):
        read_events(path)


def test_evt2(tmp_path):
    words = [1 << 28 | 5, 8 << 28 | 3, 1 << 28 | 2 << 22 | 7 << 11 | 9, 10 << 28 | 1, 700 << 11]
    (path := tmp_path / "a.raw").write_bytes(b"% system_ID 21\n" + struct.pack("<5I", *words))
    packet, _ = next(EventFile(path).read())
    assert [column.tolist() for column in packet.events.columns] == [[194], [7], [9], [1]]
    assert (packet.triggers.tolist(), packet.out_of_range) == ([(192, 1, 0)], 1)


def test_dat_without_a_size_and_across_its_overflow(tmp_path):
    records = struct.pack("<4I", 2**32 - 1, 1 << 28 | 9 << 14 | 19, 5, 0)
    (path := tmp_path / "a.dat").write_bytes(b"% Version 2\n\x0c\x08" + records)
    events = read_events(path)
    assert EventFile(path).size == (20, 10)
    assert (events.t.tolist(), events.p.tolist()) == ([2**32 - 1, 2**32 + 5], [1, 0])
