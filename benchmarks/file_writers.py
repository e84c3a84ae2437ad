"""Writes events in each format that the app reads, for the benchmark and the tests.

Each writer takes its events in blocks, so that a file may be larger than memory. None shares code with a reader.
"""

import struct
import zipfile
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from itertools import groupby
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from drivers.formats.events import Events, Size
from drivers.formats.evt3_writer import Evt3Writer
from drivers.formats.header import evt3_header
from drivers.formats.text_writer import encode_text, text_header

Frames = Sequence[tuple[int, np.ndarray]]  # Each with its time in microseconds.

ECF_CHUNK = 16_384
EVENT_CD = np.dtype([("x", "<u2"), ("y", "<u2"), ("p", "<i2"), ("t", "<i8")], align=True)
_DEFINITIONS = {
    "event_camera_msgs/msg/EventPacket": "std_msgs/Header header\nuint32 height\nuint32 width\nuint64 seq\n"
    "uint64 time_base\nstring encoding\nbool is_bigendian\nuint8[] events",
    "dvs_msgs/msg/Event": "uint16 x\nuint16 y\ntime ts\nbool polarity",
    "dvs_msgs/msg/EventArray": "std_msgs/Header header\nuint32 height\nuint32 width\ndvs_msgs/Event[] events",
}


def _wide(events: Events) -> list[np.ndarray]:
    return [column.astype(np.int64) for column in events.columns]


def write_evt3(path: Path, size: Size, blocks: Iterable[Events]) -> None:
    with path.open("wb") as file:
        file.write(evt3_header(size))
        writer = None
        for events in blocks:
            writer = writer or Evt3Writer(size, int(events.t[0]))
            file.write(writer.encode(events, int(events.t[-1]) + 1))


def write_evt2(path: Path, size: Size, blocks: Iterable[Events], order: str | None = None) -> None:
    """With an `order` of the words' halves, "little" or "legacy", it is EVT2.1."""
    with path.open("wb") as file:
        name = f"EVT21;endianness={order}" if order else "EVT2"
        file.write(f"% format {name};height={size.height};width={size.width}\n% end\n".encode())
        for t, x, y, p in map(_wide, blocks):
            words, high = p << 28 | (t & 63) << 22 | (x & ~31 if order else x) << 11 | y, t >> 6
            if order:
                first = np.flatnonzero(
                    (np.diff(words, prepend=-1) != 0) | (np.diff(x, prepend=0) <= 0) | (np.diff(t, prepend=0) != 0)
                )
                words, high = words[first] << 32 | np.bitwise_or.reduceat(1 << (x & 31), first), high[first]
            steps = np.flatnonzero(np.diff(high, prepend=-1))
            words = np.insert(words, steps, (8 << 28 | high[steps]) << (32 if order else 0))
            halves = words.view("<u4").reshape(-1, 2)
            file.write((halves[:, ::-1] if order == "legacy" else halves if order else halves[:, 0]).tobytes())


def write_dat(path: Path, size: Size, blocks: Iterable[Events]) -> None:
    with path.open("wb") as file:
        file.write(f"% Version 2\n% Width {size.width}\n% Height {size.height}\n\x0c\x08".encode())
        for t, x, y, p in map(_wide, blocks):
            file.write((t | (x | y << 14 | p << 28) << 32).tobytes())


def write_text(path: Path, size: Size, blocks: Iterable[Events]) -> None:
    with path.open("wb") as file:
        file.write(text_header(size))
        file.writelines(map(encode_text, blocks))


def write_npz(path: Path, size: Size, blocks: Iterable[Events]) -> None:
    columns = zip(*(events.columns for events in blocks), strict=True)
    with zipfile.ZipFile(path, "w") as archive:
        for name, parts in zip("txyp", columns, strict=True):
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                header = {"descr": parts[0].dtype.str, "fortran_order": False, "shape": (sum(map(len, parts)),)}
                np.lib.format.write_array_header_1_0(member, header)
                member.writelines(part.tobytes() for part in parts)


def _append(file: Any, columns: dict[str, np.ndarray], **storage: Any) -> None:
    for name, values in columns.items():
        if name not in file:
            file.create_dataset(name, (0,), values.dtype, maxshape=(None,), chunks=(1 << 16,), **storage)
        file[name].resize(len(file[name]) + len(values), 0)
        file[name][-len(values) :] = values


def write_hqf(path: Path, size: Size, blocks: Iterable[Events], frames: Frames = (), **storage: Any) -> None:
    with h5py.File(path, "w") as file:
        file.attrs["sensor_resolution"] = size.shape
        for t, x, y, p in (events.columns for events in blocks):
            named: dict[str, Any] = {"ts": t / 1e6, "xs": x.astype(np.int16), "ys": y.astype(np.int16), "ps": p > 0}
            _append(file.require_group("events"), named, **storage)
        for index, (t_us, picture) in enumerate(frames):
            file.create_dataset(f"images/image{index:09d}", data=picture).attrs["timestamp"] = t_us / 1e6


def write_dsec(path: Path, size: Size, blocks: Iterable[Events]) -> None:
    import hdf5plugin

    with h5py.File(path, "w") as file:
        for t, x, y, p in (events.columns for events in blocks):
            offset = file.require_dataset("t_offset", (), np.int64, data=t[0])[()]
            named: dict[str, Any] = {"t": (t - offset).astype(np.uint32), "x": x, "y": y, "p": p}
            _append(file.require_group("events"), named, **hdf5plugin.Blosc("zstd", 1))


def _ecf_runs(values: np.ndarray, code: str, bits: int) -> bytes:
    runs, longest = ((value, len(list(run))) for value, run in groupby(values.tolist())), (1 << bits) - 1
    return b"".join(
        struct.pack(f"<{code}", value << bits | min(length, longest)) + struct.pack("<H", length) * (length >= longest)
        for value, length in runs
    )


def ecf_chunk(events: Events, mode: str) -> bytes:
    t, x, y, p = _wide(events)
    data = bytearray(struct.pack("<IQ", len(t) << 2 | "CBA".index(mode), t[0]))
    times, counts = np.unique(t, return_counts=True)
    for step, count in zip(np.diff(times, prepend=t[0]).tolist(), counts.tolist(), strict=True):
        if step >= 15:
            data += bytes(0xF0 | step >> shift & 15 for shift in range(0, step.bit_length(), 4))
        data += bytes([(step if step < 15 else 0) << 4 | min(count, 15)]) + struct.pack("<H", count) * (count >= 15)
    if mode != "A":
        data += _ecf_runs(y, "H", 5)
    if mode == "C":
        words: list[int] = []
        for index, column in enumerate(x.tolist()):
            if words and x[index - 1] < column <= (words[-1] >> 5) + 5:
                words[-1] |= 32 >> column - (words[-1] >> 5)
            else:
                words.append(column << 5)
        return bytes(data) + np.array(words, "<u2").tobytes() + _ecf_runs(p, "B", 7)
    third, values = (8, y << 12 | x << 1 | p) if mode == "A" else (4, x << 1 | p)
    a, b, c, d = np.pad(values, (0, -len(t) % 4)).reshape(-1, 4).T
    low, lower = (1 << 2 * third) - 1, (1 << third) - 1
    packed = a << third | b & lower, b >> third << 2 * third | c & low, c >> 2 * third << 3 * third | d
    return bytes(data) + np.stack(packed, 1).astype(f"<u{third // 2}").tobytes()


def write_ecf(path: Path, size: Size, chunks: Iterable[bytes]) -> None:
    with h5py.File(path, "w") as file:
        file.attrs.update(geometry=f"{size.width}x{size.height}", version="1.0")
        storage = {"chunks": (ECF_CHUNK,), "compression": 0x8ECF, "allow_unknown_filter": True}
        dataset = file.create_dataset("CD/events", (0,), EVENT_CD, maxshape=(None,), **storage)
        for chunk in chunks:
            dataset.resize((start := len(dataset)) + (struct.unpack_from("<I", chunk)[0] >> 2), 0)
            dataset.id.write_direct_chunk((start,), chunk)


def write_metavision(path: Path, size: Size, blocks: Iterable[Events], mode: str = "A") -> None:
    events = Events.join(list(blocks))
    write_ecf(path, size, (ecf_chunk(events[at : at + ECF_CHUNK], mode) for at in range(0, len(events), ECF_CHUNK)))


def write_aedat(
    path: Path, size: Size, blocks: Iterable[Events], frames: Frames = (), triggers: Sequence[tuple[int, int]] = ()
) -> None:
    """With iniVation's own library. A trigger is its time and its type's number."""
    import dv_processing as dv

    config = dv.io.MonoCameraWriter.EventOnlyConfig("camera", size)
    config.addTriggerStream()
    if frames:
        config.addFrameStream(frames[0][1].shape[1::-1])
    writer = dv.io.MonoCameraWriter(str(path), config)
    for t_us, picture in frames:
        writer.writeFrame(dv.Frame(t_us, picture))
    for t_us, kind in triggers:
        writer.writeTrigger(dv.Trigger(t_us, dv.TriggerType(kind)))
    for events in blocks:
        store = dv.EventStore()
        for t, x, y, p in zip(*(column.tolist() for column in events.columns), strict=True):
            store.push_back(t, x, y, bool(p))
        writer.writeEvents(store)


class BagWriter(ExitStack):
    """A path that ends in .bag is ROS 1's. Any other is a ROS 2 folder, with MCAP inside if its name says so."""

    def __init__(self, path: Path, size: Size) -> None:
        super().__init__()
        self._size, self._ros1 = size, path.suffix == ".bag"
        self._store: Any = get_typestore(Stores.ROS1_NOETIC if self._ros1 else Stores.ROS2_HUMBLE)
        for name, definition in _DEFINITIONS.items():
            self._store.register(get_types_from_msg(definition, name))
        plugin = rosbag2.StoragePlugin.MCAP if "mcap" in path.name else rosbag2.StoragePlugin.SQLITE3
        writer: Any = rosbag1.Writer(path) if self._ros1 else rosbag2.Writer(path, version=8, storage_plugin=plugin)
        self._bag = self.enter_context(writer)
        self._links: dict[str, Any] = {}

    def packet(self, topic: str, t_us: int, encoding: str, payload: bytes, time_base: int = 0) -> None:
        fields = *self._size.shape, 0, time_base, encoding, False, np.frombuffer(payload, np.uint8)
        self.write(topic, "event_camera_msgs/msg/EventPacket", t_us, *fields)

    def array(self, topic: str, events: Events) -> None:
        make, rows = self._store.types["dvs_msgs/msg/Event"], zip(*(c.tolist() for c in events.columns), strict=True)
        members = [make(x, y, self._time(t), bool(p)) for t, x, y, p in rows]
        self.write(topic, "dvs_msgs/msg/EventArray", int(events.t[-1]), *self._size.shape, members)

    def image(self, topic: str, t_us: int, picture: np.ndarray, encoding: str = "mono8") -> None:
        fields = *picture.shape[:2], encoding, 0, picture[0].nbytes, np.frombuffer(picture.tobytes(), np.uint8)
        self.write(topic, "sensor_msgs/msg/Image", t_us, *fields)

    def write(self, topic: str, kind: str, t_us: int, *fields: Any) -> None:
        header = self._store.types["std_msgs/msg/Header"](*[0] * self._ros1, self._time(t_us), "camera")
        serialize = self._store.serialize_ros1 if self._ros1 else self._store.serialize_cdr
        self.write_serialized(topic, kind, t_us, serialize(self._store.types[kind](header, *fields), kind))

    def write_serialized(self, topic: str, kind: str, t_us: int, data: bytes) -> None:
        if topic not in self._links:
            self._links[topic] = self._bag.add_connection(topic, kind, typestore=self._store)
        self._bag.write(self._links[topic], t_us * 1000, data)

    def _time(self, t_us: int) -> Any:
        return self._store.types["builtin_interfaces/msg/Time"](t_us // 1_000_000, t_us % 1_000_000 * 1000)


def write_bag(
    path: Path, size: Size, blocks: Iterable[Events], frames: Frames = (), encoding: str = "evt3", lead_us: int = 0
) -> None:
    """A message for each block. `lead_us` is how far the computer's clock is ahead of EVT3's."""
    with BagWriter(path, size) as bag:
        writer = None
        for events in blocks:
            first_us, (t, x, y, p) = int(events.t[0]), _wide(events)
            if encoding == "dvs":
                bag.array("/camera/events", events)
            elif encoding == "evt3":
                writer = writer or Evt3Writer(size, first_us)
                bag.packet("/camera/events", first_us + lead_us, encoding, writer.encode(events, int(t[-1]) + 1))
            else:
                words = {
                    "mono": (t - first_us) * 1000 | x << 32 | y << 48 | p << 63,
                    "libcaer": (t - first_us) << 32 | x << 17 | y << 2 | p << 1 | 1,
                }
                bag.packet("/camera/events", first_us, encoding, words[encoding].tobytes(), first_us * 1000)
        for t_us, picture in frames:
            bag.image("/camera/image_raw", t_us + lead_us, picture)
