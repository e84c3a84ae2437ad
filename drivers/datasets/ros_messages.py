"""The ROS messages that hold events and frames.

Their layouts are fixed here: bags store definitions that do not always parse, or none. A general deserialiser would
also make an object of every event.
"""

import struct
from typing import NamedTuple

import numpy as np
from numba import njit

from drivers.datasets.containers import make_events, make_triggers
from drivers.datasets.pictures import decode_picture, grey_or_rgb
from drivers.datasets.time_units import to_us
from drivers.formats.events import Events, Size

PACKET_TYPES = "event_camera_msgs/msg/EventPacket", "event_array_msgs/msg/EventArray"  # The second is its old name.
ARRAY_TYPES = tuple(f"{package}_msgs/msg/EventArray" for package in ("dvs", "dv_ros", "prophesee_event"))
IMAGE_TYPES = "sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage"
ENCODINGS = "dvs", "evt3", "mono", "libcaer", "libcaer_cmp", "trigger"

_ROS1_EVENT = np.dtype([("x", "<u2"), ("y", "<u2"), ("s", "<u4"), ("ns", "<u4"), ("p", "u1")])
# In ROS 2, padding puts each event but the first on this grid, which starts two bytes before the array.
_ROS2_EVENT = np.dtype(
    [("x", "<u2"), ("y", "<u2"), ("gap", "<u2"), ("s", "<u4"), ("ns", "<u4"), ("p", "u1"), ("tail", "u1")]
)
_PIXELS = {"mono8": (1, 1), "8uc1": (1, 1), "mono16": (2, 1), "16uc1": (2, 1), "8uc3": (1, 3)} | {
    f"{order}{8 * depth}": (depth, len(order)) for order in ("rgb", "bgr", "rgba", "bgra") for depth in (1, 2)
}


class _Fields:
    """Takes a message's fields in turn, after its header. Raises ValueError or struct.error at damage."""

    def __init__(self, data: bytes, ros2: bool) -> None:
        if ros2 and bytes(data[:2]) != b"\0\1":
            raise ValueError("a message is not little-endian CDR")
        self.rest, self._ros2, self._at = memoryview(data)[4:], ros2, 0  # After CDR's marker, or ROS 1's count.
        self.stamp_us = self.number("I") * 1_000_000 + (self.number("I") + 500) // 1000
        self.text()

    def number(self, code: str) -> int:
        width = struct.calcsize(code)
        self._at += width + (-self._at % width if self._ros2 else 0)
        return struct.unpack_from(f"<{code}", self.rest, self._at - width)[0]

    def take(self, count: int) -> memoryview:
        self._at += count
        if self._at > len(self.rest):
            raise ValueError("a message is cut short")
        return self.rest[self._at - count : self._at]

    def array(self) -> memoryview:
        return self.take(self.number("I"))

    def text(self) -> str:
        return bytes(self.array()).rstrip(b"\0").decode()

    def size(self) -> Size:
        height = self.number("I")
        return Size(self.number("I"), height)


class Packet(NamedTuple):
    stamp_us: int
    size: Size
    encoding: str
    time_base: int
    payload: bytes | memoryview


def read_packet(data: bytes, kind: str, ros2: bool) -> Packet:
    fields = _Fields(data, ros2)
    size = fields.size()
    if kind in PACKET_TYPES:
        _, time_base, encoding = fields.number("Q"), fields.number("Q"), fields.text()
        if fields.number("B"):
            raise ValueError("its events are big-endian")
        return Packet(fields.stamp_us, size, encoding, time_base % (1 << 63), fields.array())
    count = fields.number("I")
    if not (ros2 and count):
        return Packet(fields.stamp_us, size, "dvs", 0, fields.take(count * _ROS1_EVENT.itemsize))
    events = fields.take(count * _ROS2_EVENT.itemsize - 3)
    return Packet(fields.stamp_us, size, "dvs", 0, b"".join([events[:4], b"\0\0", events[4:], b"\0"]))


def dvs_events(payload: bytes, ros2: bool) -> Events:
    records = np.frombuffer(payload, _ROS2_EVENT if ros2 else _ROS1_EVENT)
    events = Events.allocate(len(records))
    _unpack_dvs(records, events.columns)
    return events


@njit(nogil=True, cache=True)
def _unpack_dvs(records: np.ndarray, out: tuple[np.ndarray, ...]) -> None:
    ts, xs, ys, ps = out
    for index in range(len(records)):
        record = records[index]
        ts[index] = np.int64(record["s"]) * 1_000_000 + (np.int64(record["ns"]) + 500) // 1000
        xs[index], ys[index], ps[index] = record["x"], record["y"], record["p"] > 0


def packet_events(packet: Packet) -> Events:
    """For the encodings in which a packet stands alone."""
    if packet.encoding == "libcaer_cmp":
        words = np.frombuffer(packet.payload, "<u2")
        events = Events.allocate(len(words) + 7 * int(np.count_nonzero(words >> 12 == 5)))
        # Older drivers count this base in microseconds.
        base_us = packet.time_base // 1000 if packet.time_base > 30 * packet.stamp_us else packet.time_base
        return events[: _decode_libcaer_cmp(words, base_us, events.columns)]
    low, high = np.frombuffer(packet.payload, "<u4").reshape(-1, 2).T
    if packet.encoding == "libcaer":
        wraps = np.cumsum(np.diff(high.astype(np.int64), prepend=high[:1]) < -(1 << 30))
        t_us = (packet.time_base + 500) // 1000 + high.astype(np.int64) + (wraps << 31)
        return make_events(t_us, low >> 17, low >> 2 & 0x7FFF, low & 2)
    t_us = to_us(low.astype(np.int64) + packet.time_base, "ns")
    return make_events(t_us, high & 0xFFFF, high >> 16 & 0x7FFF, high >> 31)


def packet_triggers(packet: Packet) -> np.ndarray:
    """They are laid out as `mono` events are, with the channel for a row."""
    edges = packet_events(packet)
    return make_triggers(edges.t, edges.p, edges.y)


@njit(nogil=True, cache=True)
def _decode_libcaer_cmp(words: np.ndarray, base_us: int, out: tuple[np.ndarray, ...]) -> int:
    """Like EVT3, but with other codes, and by columns."""
    ts, xs, ys, ps = out
    count = high = low = x = row = polarity = 0
    for word in words:
        code, value = word >> 12, int(np.int64(word) & 0xFFF)
        if code == 0:
            high = value << 12
        elif code == 1:
            low = value
        elif code == 2:
            x = value & 0x7FF
        elif code == 3:
            ts[count], xs[count], ys[count], ps[count] = base_us + high + low, x, value & 0x7FF, value >> 11
            count += 1
        elif code == 4:
            row, polarity = value & 0x7FF, value >> 11
        elif code == 5:
            for bit in range(8):
                if value >> bit & 1:
                    ts[count], xs[count], ys[count], ps[count] = base_us + high + low, x, row + bit, polarity
                    count += 1
            row += 8
    return count


def image_stamp_us(data: bytes, ros2: bool) -> int:
    return _Fields(data, ros2).stamp_us


def read_image(data: bytes, kind: str, ros2: bool) -> np.ndarray:
    """Returns grey or RGB. A Bayer mosaic stays as it is, as the events see it."""
    fields = _Fields(data, ros2)
    if kind.endswith("CompressedImage"):
        fields.text()
        return decode_picture(np.frombuffer(fields.array(), np.uint8), "a frame of the bag")
    size, encoding, big_endian, step = fields.size(), fields.text().lower(), fields.number("B"), fields.number("I")
    if encoding.startswith("bayer_"):
        encoding = "mono16" if encoding.endswith("16") else "mono8"
    if encoding not in _PIXELS:
        raise ValueError(f"its frames are encoded as {encoding}")
    depth, channels = _PIXELS[encoding]
    rows = np.frombuffer(fields.array(), f"{'>' if big_endian else '<'}u{depth}").reshape(size.height, step // depth)
    pixels = rows[:, : size.width * channels].reshape(*size.shape, channels)
    return grey_or_rgb(pixels, bgr=not encoding.startswith("rgb"))
