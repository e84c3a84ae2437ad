"""Times each reader beside the libraries that read its format, and checks that its memory does not grow.

    python -m benchmarks.readers [--events 100000000] [NAME ...]

The events are a real recording's, repeated, if AE2VID_TEST_DATA is set, and else random. Each file is deleted before
the next is written. A peer that is not installed is left out.
"""

import os
import struct
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any, NamedTuple

import numpy as np
import typer

from benchmarks import file_writers as writers
from benchmarks.memory import in_new_process, peak_bytes
from drivers.datasets.containers import make_events
from drivers.datasets.readers import open_recording
from drivers.formats.events import Events, Size

_SIZE = Size(1280, 720)
_BLOCK = 13 * writers.ECF_CHUNK
_PACKET = writers.ECF_CHUNK


def _block() -> Events:
    if data := os.environ.get("AE2VID_TEST_DATA"):
        reader = open_recording(Path(data, "prophesee/expelliarmus_gen41_evt3.raw"))
        t, x, y, p = Events.join([packet.events for packet, _ in reader.read()])[:_BLOCK].columns
        return Events(t - t[0], x, y, p)
    rng = np.random.default_rng(0)
    return make_events(np.sort(rng.integers(0, 8700, _BLOCK)), *(rng.integers(0, n, _BLOCK) for n in (*_SIZE, 2)))


def _blocks(block: Events, repeats: int) -> Iterator[Events]:
    return (Events(block.t + index * (block.t[-1] + 1), *block.columns[1:]) for index in range(repeats))


def _streamed(write: Callable[..., None], **options: Any) -> Callable[[Path, Events, int], None]:
    return lambda path, block, repeats: write(path, _SIZE, _blocks(block, repeats), **options)


def _write_ecf(path: Path, block: Events, repeats: int) -> None:
    """Only a chunk's start time differs from one repeat to the next."""
    parts = [block[start : start + _PACKET] for start in range(0, _BLOCK, _PACKET)]
    chunks = [(part.t[0], writers.ecf_chunk(part, "B")) for part in parts]
    shifts = range(0, repeats * (block.t[-1] + 1), block.t[-1] + 1)
    moved = (data[:4] + struct.pack("<Q", t_us + shift) + data[12:] for shift in shifts for t_us, data in chunks)
    writers.write_ecf(path, _SIZE, moved)


def _write_dsec(path: Path, block: Events, repeats: int) -> None:
    """On DSEC's own sensor."""
    shrunk = make_events(block.t, block.x // 2, block.y * 2 // 3, block.p)
    writers.write_dsec(path, Size(640, 480), _blocks(shrunk, repeats))


def _write_dvs_bag(path: Path, block: Events, repeats: int) -> None:
    records = np.zeros(_BLOCK, "<u2,<u2,<u4,<u4,u1")
    records["f0"], records["f1"], records["f4"] = block.columns[1:]
    with writers.BagWriter(path, _SIZE) as bag:
        for events in _blocks(block, repeats):
            records["f2"], records["f3"] = events.t // 10**6, events.t % 10**6 * 1000
            for start in range(0, _BLOCK, _PACKET):
                data = (
                    struct.pack("<7I", 0, 0, 0, 0, *_SIZE.shape, _PACKET) + records[start : start + _PACKET].tobytes()
                )
                bag.write_serialized("/dvs/events", "dvs_msgs/msg/EventArray", int(events.t[start]), data)


def _h5py(path: Path) -> int:
    import_module("hdf5plugin")
    with import_module("h5py").File(path) as file:
        return min(len(column[()]) for column in file["events"].values())


def _numpy(path: Path) -> int:
    with np.load(path) as arrays:
        return min(len(arrays[name]) for name in "txyp")


def _polars(path: Path) -> int:
    return len(import_module("polars").read_csv(path, has_header=False, separator=" ", skip_lines=1))


def _aedat(path: Path) -> int:
    return sum(len(packet.get("events", ())) for packet in import_module("aedat").Decoder(path))


def _dv(path: Path) -> int:
    recording = import_module("dv_processing").io.MonoCameraRecording(str(path))
    count = 0
    while (events := recording.getNextEventBatch()) is not None:
        count += len(events.numpy())
    return count


def _faery(path: Path) -> int:
    return sum(map(len, import_module("faery").events_stream_from_file(path)))


def _expelliarmus(encoding: str, path: Path) -> int:
    return len(import_module("expelliarmus").Wizard(encoding).read(path))


def _evt3(path: Path) -> int:
    return len(import_module("evt3").decode_file(str(path)).t)


def _rosbags(path: Path) -> int:
    """It does not decode EVT3, and makes an object of each event of dvs_msgs. So it gets two seconds."""
    count, deadline = 0, time.monotonic() + 2
    with import_module("rosbags.highlevel").AnyReader([path]) as bag:
        for link, _, data in bag.messages():
            count += len(bag.deserialize(data, link.msgtype).events)
            if time.monotonic() > deadline:
                break
    return count


def _ours(path: Path) -> int:
    return sum(len(packet.events) for packet, _ in open_recording(path).read())


class _Case(NamedTuple):
    write: Callable[[Path, Events, int], None]
    peers: dict[str, Callable[[Path], int]]
    share: float = 1  # Of the events, where the format is seldom so large, or its writer is slow.


_CASES = {
    "evt3.raw": _Case(_streamed(writers.write_evt3), {"evt3": _evt3}),
    "evt2.raw": _Case(_streamed(writers.write_evt2), {"expelliarmus": partial(_expelliarmus, "evt2")}),
    "evt21.raw": _Case(_streamed(writers.write_evt2, order="legacy"), {}),
    "events.dat": _Case(_streamed(writers.write_dat), {"expelliarmus": partial(_expelliarmus, "dat")}),
    "metavision.hdf5": _Case(_write_ecf, {}),
    "hqf.h5": _Case(_streamed(writers.write_hqf), {"h5py": _h5py}),
    "dsec.h5": _Case(_write_dsec, {"h5py": _h5py}),
    "dsec_720p.h5": _Case(_streamed(writers.write_dsec), {"h5py": _h5py}),
    "events.npz": _Case(_streamed(writers.write_npz), {"numpy": _numpy}),
    "events.txt": _Case(_streamed(writers.write_text), {"polars": _polars}, 0.5),
    "events.aedat4": _Case(_streamed(writers.write_aedat), {"aedat": _aedat, "dv": _dv, "faery": _faery}, 0.2),
    "evt3.bag": _Case(_streamed(writers.write_bag), {}),
    "evt3_db3": _Case(_streamed(writers.write_bag), {}),
    "evt3_mcap": _Case(_streamed(writers.write_bag), {}),
    "dvs.bag": _Case(_write_dvs_bag, {"rosbags": _rosbags}),
}


def _measure(read: Callable[[Path], int], small: Path, large: Path) -> str:
    """The small file loads the libraries, and gives the memory at a tenth of the size."""
    read(small)
    small_mb, wall, cpu = peak_bytes() / 1e6, time.perf_counter(), time.process_time()
    events, wall, cpu = read(large) / 1e6, time.perf_counter() - wall, time.process_time() - cpu
    return f"{events:8.1f}{wall:8.2f}{cpu:8.2f}{events / cpu:16.1f}{small_mb:8.0f}{peak_bytes() / 1e6:6.0f}"


def main(names: Annotated[list[str] | None, typer.Argument()] = None, events: int = 100_000_000) -> None:
    block = _block()
    print("file             reader        M events  wall s   CPU s  M events/CPU s  MB at a tenth, and whole")
    for name in names or _CASES:
        with TemporaryDirectory() as scratch:
            case, paths = _CASES[name], [Path(scratch, f"{size}_{name}") for size in ("small", "large")]
            for path, share in zip(paths, (case.share / 10, case.share), strict=True):
                case.write(path, block, max(round(events * share / _BLOCK), 1))
            for reader, read in {"ours": _ours, **case.peers}.items():
                with suppress(ImportError):
                    print(f"{name:17}{reader:14}{in_new_process(_measure, read, *paths)}", flush=True)


if __name__ == "__main__":
    typer.run(main)
