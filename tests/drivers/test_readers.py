"""Every format that the table of readers names, on small files written here."""

import io
import json
import os
import re
import shutil
import struct
import zipfile
from contextlib import suppress
from functools import partial
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace

import cv2
import h5py
import hdf5plugin
import numpy as np
import pytest

from benchmarks import file_writers as writers
from capture_app.acquisition.camera_reader import CameraReader
from capture_app.analysis.recording_index import RecordingIndex
from capture_app.analysis.source_pipeline import pipeline_for
from capture_app.reconstruction.frame import Frame
from capture_app.reconstruction.render import frames_of
from capture_app.storage.source import Source
from drivers.clock import VirtualClock
from drivers.datasets import aedat4, hdf5, numpy_tables, ros_bags, ros_messages, text_tables
from drivers.datasets.containers import ReadOptions, make_events
from drivers.datasets.readers import open_recording
from drivers.datasets.text_numbers import parse_rows
from drivers.datasets.time_units import UnknownTimeUnit
from drivers.errors import FormatError, UserError
from drivers.formats import ecf
from drivers.formats.events import Events, Size
from drivers.formats.evt2 import Evt21Decoder
from drivers.formats.evt3_writer import Evt3Writer
from drivers.formats.header import evt3_header
from drivers.sim.scene import open_scene
from drivers.sim.shoot import iris_curve, shoot
from tests.bench import RELEASED, assert_same

SIZE = Size(64, 48)
RAMP = np.tile(np.linspace(0, 255, 64).astype(np.uint8), (48, 1))
START_US = 1_000_000
FRAMES = [(START_US + 100_000 * index, np.roll(RAMP, index, 1)) for index in range(3)]
ROUNDS = int(os.environ.get("AE2VID_FUZZ", "30"))


def scattered(count=3000, span_us=200_000, start_us=START_US, seed=0):
    rng = np.random.default_rng(seed)
    t = np.sort(rng.choice(span_us, count, replace=False)) + start_us
    return make_events(t, *(rng.integers(0, limit, count) for limit in (*SIZE, 2)))


EVENTS = scattered()


def blocks(events, step_us=10_000):
    edges = events.t.searchsorted(np.arange(events.t[0], events.t[-1] + step_us + 1, step_us))
    return [events[start:end] for start, end in pairwise(edges) if end > start]


def read(path, start=None, **options):
    return Events.join([packet.events for packet, _ in open_recording(path, ReadOptions(**options)).read(start)])


def report(path):
    return RecordingIndex(Source(path)).run().report()


def write_aedat(*arguments, **options):
    pytest.importorskip("dv_processing", reason="iniVation's writer has no build for this system")
    writers.write_aedat(*arguments, **options)


def write_ecd(folder, size, parts, frames):
    (folder / "images").mkdir(parents=True)
    events = Events.join(parts)
    np.savetxt(folder / "events.txt", np.transpose([events.t / 1e6, *events.columns[1:]]), "%.9f %d %d %d")
    for index, (_, picture) in enumerate(frames):
        cv2.imwrite(str(folder / f"images/{index}.png"), picture)
    (folder / "images.txt").write_text("".join(f"{t / 1e6:.9f} images/{n}.png\n" for n, (t, _) in enumerate(frames)))


def write_intervals(folder, size, parts, frames, names=("event", "gt", "timestamps.txt")):
    events, (tables, images, listing) = Events.join(parts), (folder / name for name in names)
    tables.mkdir(parents=True), images.mkdir()
    np.savetxt(listing, [t_us for t_us, _ in frames], "%d")
    for index, (t_us, picture) in enumerate(frames):
        cv2.imwrite(str(images / f"{index:06d}.png"), picture)
        part, events = events.split(t_us)
        if index and names[0] == "event":
            np.savetxt(tables / f"{index:06d}.txt", np.transpose(part.columns), "%d")
        elif index:
            np.savez(tables / f"{index:06d}.npz", x=part.x, y=part.y, timestamp=part.t, polarity=part.p > 0)


WITH_FRAMES = {
    "hqf.h5": writers.write_hqf,
    "zstd.h5": partial(writers.write_hqf, **hdf5plugin.Blosc("zstd")),
    "a.aedat4": write_aedat,
    "evt3.bag": writers.write_bag,
    "dvs.bag": partial(writers.write_bag, encoding="dvs"),
    "dvs_db3": partial(writers.write_bag, encoding="dvs"),
    "evt3_mcap": partial(writers.write_bag, lead_us=1_700_000_000_000_000),
    "mono_db3": partial(writers.write_bag, encoding="mono"),
    "libcaer_mcap": partial(writers.write_bag, encoding="libcaer"),
}
EVENTS_ONLY = {
    "evt3.raw": writers.write_evt3,
    "evt2.raw": writers.write_evt2,
    "evt21.raw": partial(writers.write_evt2, order="little"),
    "legacy.raw": partial(writers.write_evt2, order="legacy"),
    "a.dat": writers.write_dat,
    **{f"{mode}.hdf5": partial(writers.write_metavision, mode=mode) for mode in "ABC"},
    "dsec.h5": writers.write_dsec,
    "a.npz": writers.write_npz,
    "a.txt": writers.write_text,
    **WITH_FRAMES,
}
WITH_FRAMES |= {
    "ecd": write_ecd,
    "evaid": write_intervals,
    "time_lens": partial(write_intervals, names=("events", "images", "images/timestamp.txt")),
}
ENCODED = {"evaid", "time_lens", "evt3.bag", "evt3_mcap", "mono_db3"}


@pytest.fixture
def small_chunks(monkeypatch):
    for module in (aedat4, hdf5, numpy_tables):
        monkeypatch.setattr(module, "CHUNK_EVENTS", 500)
    monkeypatch.setattr(ros_bags, "CHUNK_BYTES", 4000)
    monkeypatch.setattr(text_tables, "_BLOCK_BYTES", 4000)


@pytest.fixture(scope="module")
def opening(tmp_path_factory, model):
    """An iris opening and some motion, and what EVT3 makes of them."""
    curve = iris_curve([0.4])
    events = Events.join([packet.events for packet in shoot(SIZE, open_scene("demo", SIZE), curve, 1.2)])
    writers.write_evt3(path := tmp_path_factory.mktemp("opening") / "a.raw", SIZE, [events])
    return events, report(path), pictures(path, model)


def pictures(path, model, **options):
    source = Source(path, options=ReadOptions(**options))
    items = pipeline_for(source, 20, model.denoise).run(source.packets())
    return [result for result in frames_of(items, model, False) if isinstance(result, Frame)]


def assert_same_frames(actual, expected):
    assert len(actual) >= 3 and [frame.t_us for frame in actual] == [frame.t_us for frame in expected][: len(actual)]
    np.testing.assert_array_equal([frame[1] for frame in actual], [frame[1] for frame in expected])


@pytest.mark.parametrize("name", EVENTS_ONLY)
def test_the_same_events_give_the_same_info_and_frames_in_every_format(name, opening, model, tmp_path):
    events, expected, frames = opening
    EVENTS_ONLY[name](path := tmp_path / name, SIZE, blocks(events))
    assert_same(read(path), events)
    assert len(expected["cycles"]) == 1 and report(path) | {"encoding": "EVT3", "notes": []} == expected
    assert_same_frames(pictures(path, model), frames)


@pytest.mark.parametrize("name", WITH_FRAMES)
def test_every_format_with_frames_gives_the_same(name, model, tmp_path):
    WITH_FRAMES[name](path := tmp_path / name, SIZE, blocks(EVENTS), FRAMES)
    dataset = Source(path).dataset
    assert_same(read(path), EVENTS)
    assert dataset.frame_times == [t_us for t_us, _ in FRAMES] and dataset.gamma == (2.2 if name in ENCODED else 1)
    np.testing.assert_array_equal(list(dataset.pictures()), [picture for _, picture in FRAMES])
    writers.write_hqf(reference := tmp_path / "reference.h5", SIZE, [EVENTS], FRAMES)
    assert_same_frames(pictures(path, model), pictures(reference, model, gamma=dataset.gamma))


def test_a_stated_gamma_outranks_the_formats_and_the_users_outranks_both(tmp_path):
    writers.write_hqf(path := tmp_path / "a.h5", SIZE, [EVENTS], FRAMES)
    with h5py.File(path, "a") as file:
        file.attrs["gamma"] = 1.8
    assert open_recording(path).gamma == 1.8
    with h5py.File(path, "a") as file:
        file.attrs["gamma"] = 0.0
    with pytest.raises(FormatError, match="give --gamma"):
        open_recording(path)
    assert open_recording(path, ReadOptions(gamma=1.5)).gamma == 1.5


@pytest.mark.parametrize("name", [name for name in EVENTS_ONLY if not name.endswith((".raw", ".dat"))])
def test_reading_resumes_from_a_bookmark(name, tmp_path, small_chunks):
    events = scattered(70_000 if "5" in name else 3000)
    EVENTS_ONLY[name](path := tmp_path / name, SIZE, blocks(events))
    packet, place = next(open_recording(path).read())
    assert 0 < len(packet.events) < len(events)
    assert_same(read(path, place), events[len(packet.events) :])


@pytest.mark.parametrize("name", ["hqf.h5", "a.aedat4", "ecd"])
@pytest.mark.parametrize(
    "stored",
    [RAMP * np.uint16(257), np.round(RAMP * (1023 / 255)).astype(np.uint16), np.dstack([RAMP] * 3)],
    ids=["16 bits", "10 bits", "colour"],
)
def test_frames_of_any_depth_and_colour(name, stored, tmp_path):
    WITH_FRAMES[name](path := tmp_path / name, SIZE, [EVENTS], [(t_us, stored) for t_us, _ in FRAMES])
    np.testing.assert_array_equal(list(Source(path).dataset.pictures()), [RAMP] * 3)


def test_colours_keep_their_order(tmp_path):
    red = np.full((*SIZE.shape, 3), (1.0, 0, 0), np.float32)
    writers.write_hqf(path := tmp_path / "a.h5", SIZE, [EVENTS], [(START_US, red), (START_US + 99_999, red[..., ::-1])])
    with h5py.File(path, "a") as file:
        file["images/image000000001"].attrs["type"] = "color_bgr"
    with writers.BagWriter(bag_path := tmp_path / "a.bag", SIZE) as bag:
        bag.array("/dvs/events", EVENTS)
        bag.image("/dvs/image_raw", START_US, np.uint8(255 * red), "rgb8")
        bag.image("/dvs/image_raw", START_US + 99_999, np.uint8(255 * red[..., ::-1]), "bgr8")
    for one in (path, bag_path):
        assert [picture[0, 0].tolist() for picture in Source(one).dataset.originals()] == [[255, 0, 0]] * 2


@pytest.mark.parametrize("name", ["hqf.h5", "a.aedat4", "dvs.bag", "ecd", "evaid"])
def test_events_beyond_the_frames_are_refused_with_both_sizes(name, tmp_path):
    WITH_FRAMES[name](path := tmp_path / name, SIZE, [EVENTS], [(t, picture[:24, :32].copy()) for t, picture in FRAMES])
    with pytest.raises(FormatError, match=r"64×48.*32×24"):
        read(path)


def write_in_unit(path, t, stamps=(), events=EVENTS, **attributes):
    if path.suffix == ".h5":
        with h5py.File(path, "w") as file:
            for name, column in zip(("ts", "xs", "ys", "ps"), (t, *events.columns[1:]), strict=True):
                file[f"events/{name}"] = column
            file["events/ts"].attrs.update(attributes)
            for index, stamp in enumerate(stamps):
                file.create_dataset(f"images/{index}", data=RAMP).attrs["timestamp"] = stamp
    elif path.suffix == ".npz":
        np.savez_compressed(path, t=t, x=events.x, y=events.y, p=events.p.astype(np.int8) * 2 - 1)
    else:
        path.write_text("".join(f"{a} {b} {c} {d}\n" for a, b, c, d in zip(t, *events.columns[1:], strict=True)))
    return path


UNITS = {"s": lambda t: t / 1e6, "us": lambda t: t, "float us": lambda t: t * 1.0, "ns": lambda t: t * 1000}


@pytest.mark.parametrize("name", ["a.h5", "a.npz", "a.txt"])
@pytest.mark.parametrize("unit", UNITS)
@pytest.mark.parametrize("origin_us", [0, 1_700_000_000_000_000])
def test_the_unit_is_told_from_the_events(name, unit, origin_us, tmp_path):
    path = write_in_unit(tmp_path / name, UNITS[unit](EVENTS.t + origin_us))
    np.testing.assert_array_equal(read(path).t, EVENTS.t + origin_us)


@pytest.mark.parametrize(("events", "frames"), [("us", "us"), ("ns", "ns"), ("ms", "ms"), ("us", "s"), ("ns", "s")])
def test_the_unit_is_told_from_the_frames(events, frames, tmp_path):
    units, times = UNITS | {"ms": lambda t: t / 1e3}, np.array([t_us for t_us, _ in FRAMES])
    path = write_in_unit(
        tmp_path / "a.h5", units[events](EVENTS.t) + (events == "ns") * (EVENTS.x % 7), units[frames](times)
    )
    assert Source(path).dataset.frame_times == times.tolist()
    assert_same(read(path), EVENTS)


def test_a_unit_in_doubt_is_asked_for_unless_the_file_or_the_user_gives_it(tmp_path):
    t = EVENTS.t * 1000 + EVENTS.x  # As a simulator's nanoseconds are, or a very still scene's microseconds.
    with pytest.raises(UnknownTimeUnit, match="--time-unit"):
        open_recording(path := write_in_unit(tmp_path / "a.h5", t))
    assert_same(read(path, time_unit="ns"), EVENTS)
    assert_same(read(write_in_unit(path, t, units="Nanoseconds")), EVENTS)
    with pytest.raises(UnknownTimeUnit, match="hours"):
        read(path, time_unit="s")


TABLE = np.transpose(EVENTS.columns)


@pytest.mark.parametrize(
    "arrays",
    [
        dict(zip(("timestamps", "xs", "ys", "polarities"), EVENTS.columns, strict=True)),
        dict(zip(("T", "X", "Y", "pol"), np.float64(TABLE).T[..., None], strict=True)),
        {"events": np.rec.fromarrays(EVENTS.columns, names="t,x,y,p")},
        {"arr_0": np.ascontiguousarray(TABLE)},
        {"arr_0": np.asfortranarray(TABLE)},
    ],
    ids=range(5),
)
def test_numpy_tables_as_people_save_them(arrays, tmp_path, small_chunks):
    np.savez_compressed(path := tmp_path / "a.npz", **arrays)
    assert_same(read(path), EVENTS)


@pytest.mark.parametrize("size", [Size(640, 480), Size(641, 480), Size(1280, 720)])
def test_only_dsecs_own_sensor_spares_a_pass_over_the_coordinates(size, tmp_path, small_chunks, monkeypatch):
    events, ends, pieces = scattered(140_000), [], hdf5._Hdf5Table._pieces
    events.x[[0, -1]], events.y[[0, -1]] = (size.width - 1, 0), (479, size.height - 1)
    writers.write_dsec(path := tmp_path / "a.h5", size, [events])
    monkeypatch.setattr(
        hdf5._Hdf5Table, "_pieces", lambda *given: (ends.append(one[1]) or one for one in pieces(*given))
    )
    assert open_recording(path).size == size
    assert (len(events) in ends) == (size != (640, 480))
    assert_same(read(path), events)


def test_events_out_of_time_order_are_refused(tmp_path):
    shuffled = EVENTS[np.lexsort((EVENTS.x, EVENTS.y))]
    with pytest.raises(FormatError, match="not in time order"):
        read(write_in_unit(tmp_path / "a.npz", shuffled.t, events=shuffled))


def test_one_corrupt_time_in_a_table_leaves_the_rest_in_place(tmp_path):
    t = EVENTS.t.copy()
    t[1000] += 1 << 50
    np.testing.assert_array_equal(np.delete(read(write_in_unit(tmp_path / "a.h5", t)).t, 1000), np.delete(t, 1000))


def triggers_of(path):
    return np.concatenate([packet.triggers for packet, _ in open_recording(path).read()]).tolist()


def test_triggers_in_every_format_that_has_them(tmp_path, small_chunks):
    edges = [(START_US - 5, 1, 0), (START_US + 50_000, 0, 0), (START_US + 300_000, 1, 0)]
    write_aedat(tmp_path / "a.aedat4", SIZE, blocks(EVENTS), triggers=[(t, 2 - rising) for t, rising, _ in edges])
    writers.write_metavision(tmp_path / "a.hdf5", SIZE, [EVENTS])
    with h5py.File(tmp_path / "a.hdf5", "a") as file:
        file["EXT_TRIGGER/events"] = np.array(edges, [("t", "<i8"), ("p", "<i2"), ("id", "<i2")])
    writers.write_dat(tmp_path / "a_cd.dat", SIZE, [EVENTS])
    records = b"".join(struct.pack("<II", t_us, rising) for t_us, rising, _ in edges)
    (tmp_path / "a_trigger.dat").write_bytes(b"% Version 2\n\x0e\x08" + records)
    with writers.BagWriter(tmp_path / "a.bag", SIZE) as bag:
        bag.array("/camera/events", EVENTS)
        for t_us, rising, _ in edges:
            bag.packet("/camera/trigger", t_us, "trigger", struct.pack("<Q", rising << 63), t_us * 1000)
    stream = Evt3Writer(SIZE).encode(EVENTS, 2 * START_US, np.array(edges, "i8,u1,u1"))
    (tmp_path / "a.raw").write_bytes(evt3_header(SIZE) + stream)
    for name in ("a.aedat4", "a.hdf5", "a_cd.dat", "a.bag", "a.raw"):
        assert triggers_of(tmp_path / name) == edges, name
        assert_same(read(tmp_path / name), EVENTS)


def test_a_bag_with_two_cameras_and_a_frame_camera(tmp_path):
    with writers.BagWriter(path := tmp_path / "a.bag", SIZE) as bag:
        bag.array("/left/events", EVENTS)
        bag.array("/right/events", EVENTS[:100])
        for t_us, picture in FRAMES:
            bag.image("/flir/image", t_us, np.tile(picture, (2, 2)))
            bag.image("/right/image_raw", t_us, picture)
    left = Source(path)
    assert not left.dataset and re.search(r"/right/events, give --topic.*128×96", " ".join(left.file.notes))
    assert Source(path, options=ReadOptions(topic="right/events")).dataset
    assert len(read(path, topic="/right/events")) == 100
    with pytest.raises(UserError, match="--topic /left/events or /right/events"):
        read(path, topic="/events")


@pytest.mark.parametrize("time_base", [1_700_000_000_000_000, 1_700_000_000_000_000_000])
def test_libcaer_cmp(time_base, tmp_path):
    words = struct.pack("<7H", 0x0001, 0x1005, 0x2009, 0x3803, 0x4008, 0x5081, 0x5002)
    with writers.BagWriter(path := tmp_path / "a.bag", SIZE) as bag:
        bag.packet("/events", 1_700_000_000_000_000, "libcaer_cmp", words, time_base)
    t, x, y, p = (column.tolist() for column in read(path).columns)
    assert (t, x, y, p) == ([1_700_000_000_004_101] * 4, [9] * 4, [3, 8, 15, 17], [1, 0, 0, 0])


@pytest.mark.parametrize(("header", "legacy"), [("% system_ID 49\n", True), ("% geometry 64x48\n", False)])
def test_evt21_without_a_stated_word_order(header, legacy, tmp_path):
    words = [(8 << 28 | 2, 0), (1 << 28 | 3 << 22 | 32 << 11 | 7, 0x8000_0001), (10 << 28 | 4 << 22 | 1, 0)]
    data = np.array(words, "<u4")[:, :: 1 if legacy else -1].tobytes()
    (path := tmp_path / "a.raw").write_bytes(f"% evt 2.1\n{header}% end\n".encode() + data)
    assert [column.tolist() for column in read(path).columns] == [[131, 131], [32, 63], [7, 7], [1, 1]]
    assert triggers_of(path) == [(132, 1, 0)]


@pytest.mark.parametrize("stale_us", [1_500_000, 5_000_000, 9_000_000, 16_500_000, 16_775_000])
@pytest.mark.parametrize("name", ["evt3.raw", "evt21.raw", "a.dat", "hqf.h5", "evt3.bag"])
def test_stale_events_cost_no_opening(stale_us, name, opening, tmp_path):
    events, expected, _ = opening
    stale, path = scattered(40, 1000, stale_us), tmp_path / name
    streams = [Evt3Writer(SIZE, int(part.t[0])).encode(part, int(part.t[-1]) + 1) for part in (stale, events)]
    if name == "evt3.raw":
        path.write_bytes(evt3_header(SIZE) + b"".join(streams))
    elif name == "evt3.bag":
        with writers.BagWriter(path, SIZE) as bag:
            for number, stream in enumerate(streams):
                bag.packet("/events", number, "evt3", stream)
    else:
        EVENTS_ONLY[name](path, SIZE, [stale, events])
    index = RecordingIndex(Source(path)).run()
    if name.startswith("evt3") and stale_us > 16_700_000 and not index.source.file.notes:
        assert len(index.cycles) == 1  # So close to a wrap, they pass for the stream's own start.
        return
    assert index.report() | {"encoding": "EVT3", "notes": []} == expected
    assert "first 40 events" in " ".join(index.source.file.notes)


def test_a_stray_file_in_a_sequence_is_named_and_a_missing_one_refused(tmp_path):
    folder = shutil.copytree(RELEASED / "sequence", tmp_path / "copy")
    shutil.copy(folder / "events/000001.npz", folder / "events/000001 copy.npz")
    dataset = Source(folder).dataset
    assert len(dataset.output_times) == 5 and "000001 copy.npz" in " ".join(dataset.notes)
    (folder / "events/000002.npz").unlink()
    with pytest.raises(FormatError, match=r"missing between .*000001\.npz and 000003\.npz"):
        Source(folder)


def test_an_exported_sequence_is_read_by_its_own_facts(tmp_path):
    folder = shutil.copytree(RELEASED / "sequence", tmp_path / "copy")
    ends = [t_us + 7 for t_us in Source(folder).dataset.output_times]
    (folder / "sequence.json").write_text(json.dumps({"format": 1, "gamma": 1.8, "file_ends_us": ends}))
    dataset = Source(folder).dataset
    assert (dataset.output_times, dataset.frame_times, dataset.gamma) == (ends, [0, ends[-1]], 1.8)
    (folder / "events/000004.npz").unlink()
    with pytest.raises(FormatError, match=r"4 files, and sequence\.json lists 5"):
        Source(folder)


def test_a_sequence_in_nanoseconds(tmp_path):
    folder = shutil.copytree(RELEASED / "sequence", tmp_path / "copy")
    shutil.rmtree(folder / "events"), (folder / "events").mkdir()
    size = Size(*cv2.imread(str(folder / "frames/frame_0.png"), 0).shape[::-1])
    events = EVENTS[(EVENTS.x < size.width) & (EVENTS.y < size.height)]
    for index, part in enumerate(blocks(events, 50_000)):
        np.savez(folder / f"events/{index}.npz", np.transpose(part.columns) * [1000, 1, 1, 1])
    assert_same(read(folder), events)


def test_a_cut_off_file_gives_what_it_holds_and_says_so(tmp_path, small_chunks):
    for name in ("a.aedat4", "a.txt"):
        EVENTS_ONLY[name](path := tmp_path / name, SIZE, blocks(EVENTS))
        data = path.read_bytes()
        path.write_bytes(data[: data.index(b"\n", len(data) // 2) + 10])
        kept, found = read(path), report(path)
        assert 500 < len(kept) < len(EVENTS) and "cannot be read" in found["damage"][0]["reason"]
        assert_same(kept, EVENTS[: len(kept)])


@pytest.mark.parametrize("name", EVENTS_ONLY | WITH_FRAMES)
def test_damaged_copies_end_in_events_or_a_clear_message(name, tmp_path, small_chunks):
    extra = [FRAMES] if name in WITH_FRAMES else []
    (EVENTS_ONLY | WITH_FRAMES)[name](path := tmp_path / name, SIZE, blocks(EVENTS), *extra)
    files = sorted(file for file in path.rglob("*") if file.is_file()) or [path]
    rng, refused = np.random.default_rng(0), 0
    for attempt in range(ROUNDS):
        whole = (file := files[attempt // 3 % len(files)]).read_bytes()
        data = np.frombuffer(whole, np.uint8).copy()
        places = rng.integers(0, len(data), 1 + attempt % 7)
        data[places] = rng.integers(0, 256, len(places))
        file.write_bytes(whole[: places[0] * bool(attempt)] if attempt % 3 == 0 else data.tobytes())
        try:
            reader = open_recording(path)
            for packet, _ in reader.read():
                assert (packet.events.x < reader.size.width).all() and (packet.events.y < reader.size.height).all()
            list(reader.pictures()) if hasattr(reader, "pictures") else None
        except UserError as error:
            refused += 1
            assert tmp_path.name in str(error)
        file.write_bytes(whole)
    assert refused


@pytest.mark.parametrize("mode", "ABC")
def test_ecf_stays_within_its_buffers(mode):
    rng, events = np.random.default_rng(0), EVENTS[:300]
    chunk = np.frombuffer(writers.ecf_chunk(events, mode), np.uint8)
    for attempt in range(30 * ROUNDS):
        data, out = chunk[: rng.integers(len(chunk)) if attempt % 2 else None].copy(), Events.allocate(400)
        if len(data):
            data[rng.integers(0, len(data), 3)] = rng.integers(0, 256, 3)
        for column in out.columns:
            column[300:] = 77
        with suppress(IndexError):
            assert 0 <= ecf.decode_chunk(data, out[:300].columns) <= 300
        assert all((column[300:] == 77).all() for column in out.columns)


def test_the_other_decoders_take_any_bytes():
    rng = np.random.default_rng(0)
    for _ in range(10 * ROUNDS):
        data, cut = rng.bytes(800), int(rng.integers(800))
        whole, decoder = Evt21Decoder(Size(1500, 1500)).feed(data, last=True), Evt21Decoder(Size(1500, 1500))
        assert_same(Events.join([decoder.feed(data[:cut]).events, decoder.feed(data[cut:], True).events]), whole.events)
        for encoding in ("mono", "libcaer", "libcaer_cmp"):
            assert len(ros_messages.packet_events(ros_messages.Packet(0, SIZE, encoding, 0, data))) <= 3200


def test_the_text_parser_agrees_with_python_on_random_cells():
    rng, out, accepted = np.random.default_rng(0), np.empty((1, 1)), 0
    for _ in range(300 * ROUNDS):
        cell = "".join(rng.choice(list("01234567890123456789.-+eE"), rng.integers(1, 26)))
        rows, bad = parse_rows(np.frombuffer(f"{cell}\n".encode(), np.uint8), np.arange(1), out)
        try:
            expected = float(cell)
        except ValueError:
            assert (rows, bad) == (0, 0), cell
        else:
            assert (rows and out[0, 0] == pytest.approx(expected, rel=1e-15)) or not 1e-250 < abs(expected) < 1e250, (
                cell
            )
            accepted += rows
    assert accepted > 30 * ROUNDS


def test_what_is_no_recording_is_told_what_is(tmp_path):
    (tmp_path / "a.mp4").write_bytes(b"video")
    for path in (tmp_path, tmp_path / "a.mp4", tmp_path / "missing.raw"):
        with pytest.raises(UserError, match=r"\.aedat4.*AMED sequence"):
            open_recording(path)
    with zipfile.ZipFile(path := tmp_path / "a.npz", "w") as archive:
        archive.writestr("a.npy", b""), archive.writestr("b.npy", b"")
    with pytest.raises(FormatError, match="it holds a, b"):
        open_recording(path)


@pytest.mark.parametrize(
    ("name", "totals"),
    [
        *((name, (3000, 1500, 199_999)) for name in ("frames16.aedat4", "zstd.h5", "microseconds.h5")),
        *((name, (3000, 1500, 199_999)) for name in ("events_only.h5", "stale_start_evt3.raw")),
        ("ecd_excerpt", (32_593, 13_813, 112_366)),
        ("ros1_evt3.bag", (343_474, 125_183, 2_078_178)),
    ],
)
def test_files_from_other_programs(name, totals, data):
    found = report(Path(data, "awkward", name))
    assert (found["events"], found["on_events"], found["last_t_us"] - found["first_t_us"]) == totals


@pytest.mark.parametrize("stale_us", [None, 5_000_000, 9_000_000])
@pytest.mark.parametrize("piece", [2, 301, 100_000])
def test_a_live_stream_loses_its_stale_start_and_nothing_else(stale_us, piece):
    fresh = Evt3Writer(SIZE).encode(scattered(start_us=0), 200_000)
    stale = Evt3Writer(SIZE, stale_us).encode(scattered(40, 8000, stale_us), stale_us + 8000) if stale_us else b""
    stream, clock = io.BytesIO(stale + fresh), VirtualClock()
    reader, words = CameraReader(SimpleNamespace(read=lambda _: stream.read(piece), finish=stream.read), clock), []
    while stream.tell() < len(stale) + 20_000:
        words.append(reader.read(0))
        clock.sleep(0.2 * piece / len(fresh) * (stream.tell() > len(stale)))
    assert np.concatenate([*words, reader.finish()]).tobytes() == fresh
    assert reader.stream.now_us == 200_000 >> 12 << 12
