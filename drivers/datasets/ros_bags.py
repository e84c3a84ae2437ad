"""ROS 1 and ROS 2 bags."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from rosbags import rosbag1, rosbag2

from drivers.datasets import ros_messages as ros
from drivers.datasets.base import ENCODED, LINEAR, StoredFrames, with_frames
from drivers.datasets.containers import ContainerReader, ReadOptions, Unreadable, make_packet
from drivers.errors import FormatError, UserError
from drivers.formats.events import TRIGGER, EventPacket, Events, Size
from drivers.formats.evt3 import Evt3Decoder
from drivers.formats.files import CHUNK_BYTES
from drivers.formats.header import MAX_SIDE
from drivers.formats.reader import Bookmark, EventReader
from drivers.formats.stale import count_evt3_events, stale_evt3_words, stale_note

_ANY_SENSOR = Size(MAX_SIDE, MAX_SIDE)
_CLOCK_PACKETS = 100
_SAME_CLOCK_US = 1_000_000


def _namespace(topic: str) -> str:
    return topic.rpartition("/")[0]


class _Bag(ContainerReader):
    """A bookmark's offset is the time at which its next message was logged, from the bag's start."""

    def __init__(self, path: Path, topic: str | None) -> None:
        super().__init__(path)
        with self._open() as bag:
            self._ros2 = isinstance(bag, rosbag2.Reader)
            self._start_ns, self.end = bag.start_time, bag.duration
            self._types = {link.topic: link.msgtype for link in bag.connections if link.msgcount}
            firsts = {
                name: ros.read_packet(data, self._types[name], self._ros2)
                for name in self._topics(ros.PACKET_TYPES + ros.ARRAY_TYPES)
                for _, _, data in islice(self._messages(bag, [name]), 1)
            }
        cameras = [name for name, packet in firsts.items() if packet.encoding != "trigger"]
        if not cameras:
            held = ", ".join(f"{name} ({kind})" for name, kind in islice(self._types.items(), 8)) or "nothing"
            raise FormatError(f"{path} has no events as event_camera_msgs or dvs_msgs. It holds {held}.")
        self.topic = f"/{topic.lstrip('/')}" if topic and topic not in cameras else topic or cameras[0]
        if self.topic not in cameras:
            raise UserError(f"{path} has no events on {topic}. Give --topic {' or '.join(cameras)}.")
        if others := [name for name in cameras if name != self.topic]:
            self.note(f"Its events on {self.topic} are read. For those on {' or '.join(others)}, give --topic.")
        self._others = {_namespace(name) for name in others} - {_namespace(self.topic)}
        self._triggers = [name for name in firsts if name not in cameras and _namespace(name) not in self._others]
        self.sensor, self._codec = firsts[self.topic].size, firsts[self.topic].encoding
        if self._codec not in ros.ENCODINGS:
            raise FormatError(f"The events of {path} are encoded as '{self._codec}', which is not supported.")
        self.encoding = f"ROS {1 + self._ros2} bag ({self._codec})"

    def frames(self) -> StoredFrames | None:
        """Those of the topic nearest the events' whose pictures have the sensor's size."""
        topics = [name for name in self._topics(ros.IMAGE_TYPES) if _namespace(name) not in self._others]
        for topic in sorted(topics, key=lambda name: -len(set(name.split("/")) & set(self.topic.split("/")))):
            if "render" in topic or "depth" in topic:  # Drawings of the events, and distances.
                continue
            try:
                size = Size(*next(self._pictures(topic)).shape[1::-1])
            except (FormatError, StopIteration) as error:
                self.note(f"The frames on {topic} are not used. {error}")
                continue
            if size == self.sensor or not self.sensor.pixels or _namespace(topic) == _namespace(self.topic) != "":
                return self._frames_on(topic)
            self.note(f"The frames on {topic} are not used: they are {size}, and the sensor is {self.sensor}.")
        return None

    def _frames_on(self, topic: str) -> StoredFrames:
        stamps: list[int] = []
        with self._open() as bag, suppress(Unreadable), self._library_errors():
            stamps.extend(ros.image_stamp_us(data, self._ros2) for _, _, data in self._messages(bag, [topic]))
        self.note(f"Its frames are those on {topic}.")
        lead_us = self._host_lead_us() if self._codec == "evt3" else 0
        if abs(lead_us) > _SAME_CLOCK_US:
            self.note("They are put on the sensor's clock by the times at which its packets arrived.")
            stamps = [t_us - lead_us for t_us in stamps]
        # Prophesee's sensors take no frames, so those beside their events are an ordinary camera's.
        prophesee = self._codec in ("evt3", "mono") or self._types[self.topic].startswith("prophesee")
        return StoredFrames(stamps, lambda: self._pictures(topic), ENCODED if prophesee else LINEAR)

    def _pictures(self, topic: str) -> Iterator[np.ndarray]:
        with self._open() as bag:
            for _, _, data in self._messages(bag, [topic]):
                yield ros.read_image(data, self._types[topic], self._ros2)

    def _host_lead_us(self) -> int:
        """EVT3 holds the sensor's own time, and a message's stamp is the computer's."""
        with self._open() as bag:
            messages = islice(self._messages(bag, [self.topic]), _CLOCK_PACKETS)
            packets = [ros.read_packet(data, self._types[self.topic], self._ros2) for _, _, data in messages]
        stale = 2 * stale_evt3_words(np.frombuffer(b"".join(packet.payload for packet in packets), "<u2"))
        decoder, leads = Evt3Decoder(_ANY_SENSOR), []
        for packet in packets:
            times = decoder.feed(bytes(packet.payload[stale:])).events.t
            leads += [packet.stamp_us - int(t_us) for t_us in times[:1]]
            stale = max(stale - len(packet.payload), 0)
        return sorted(leads)[len(leads) // 2] if leads else 0

    def _packets(self, start: Bookmark) -> Iterator[tuple[EventPacket, int]]:
        decoder, fresh = Evt3Decoder(_ANY_SENSOR, start.t_us), not start.offset
        for packets, offset in self._groups(start.offset):
            own = [packet for packet in packets if packet.encoding == self._codec]
            with self._library_errors():
                if self._codec == "evt3":
                    payload = b"".join(packet.payload for packet in own)
                    words = np.frombuffer(payload, "<u2", len(payload) // 2)
                    if fresh and (stale := stale_evt3_words(words)):
                        self.note(stale_note(count_evt3_events(words[:stale])))
                        payload = payload[2 * stale :]
                    decoded, fresh = decoder.feed(payload, last=offset == self.end), False
                elif self._codec == "dvs":
                    decoded = make_packet(ros.dvs_events(b"".join(packet.payload for packet in own), self._ros2))
                else:
                    decoded = make_packet(Events.join([ros.packet_events(packet) for packet in own]))
                edges = [ros.packet_triggers(packet) for packet in packets if packet.encoding == "trigger"]
            yield replace(decoded, triggers=np.concatenate([decoded.triggers, *edges], dtype=TRIGGER)), offset

    def _groups(self, offset: int) -> Iterator[tuple[list[ros.Packet], int]]:
        """Packets are small, so they are decoded many at once."""
        packets: list[ros.Packet] = []
        held = previous_ns = 0
        with self._open() as bag:
            try:
                with self._library_errors():
                    for link, t_ns, data in self._messages(bag, [self.topic, *self._triggers], offset):
                        if held >= CHUNK_BYTES and t_ns > previous_ns:
                            yield packets, t_ns - self._start_ns
                            packets, held = [], 0
                        packets.append(ros.read_packet(data, link.msgtype, self._ros2))
                        held, previous_ns = held + len(data), t_ns
            except Unreadable as error:
                failure: Unreadable | None = error
            else:
                failure = None
        yield packets, self.end
        if failure:
            raise failure

    def _topics(self, types: tuple[str, ...]) -> list[str]:
        return sorted(name for name, kind in self._types.items() if kind in types)

    def _messages(self, bag: Any, topics: Iterable[str], offset: int = 0) -> Iterator[tuple[Any, int, bytes]]:
        links = [link for link in bag.connections if link.topic in topics]
        return bag.messages(links, start=self._start_ns + offset if offset else None)

    @contextmanager
    def _library_errors(self) -> Iterator[None]:
        try:
            yield
        except UserError:
            raise
        except Exception as error:  # Damage surfaces from SQLite, LZ4, Zstandard, bzip2 and the library's assertions.
            raise Unreadable(str(error).rstrip(".") or "a record is damaged") from None

    @contextmanager
    def _open(self) -> Iterator[Any]:
        ros1 = self.path.is_file() and self.path.suffix.lower() not in (".db3", ".mcap")
        try:
            with self._library_errors(), (rosbag1.Reader if ros1 else rosbag2.Reader)(self.path) as bag:
                yield bag
        except Unreadable as error:
            tool = "rosbag reindex" if ros1 else "ros2 bag reindex, or mcap recover"
            raise FormatError(f"Cannot read the bag {self.path}: {error}. If it was cut off, try {tool}.") from None


def _storage(folder: Path) -> Path:
    """Some recorders leave a folder's kind of storage unnamed. Its one file then tells."""
    files = [file for suffix in ("mcap", "db3") for file in folder.glob(f"*.{suffix}")] if folder.is_dir() else []
    if len(files) == 1:
        with (folder / "metadata.yaml").open("rb") as metadata:
            if re.search(rb"storage_identifier: *(\"\"|'')", metadata.read(4096)):
                return files[0]
    return folder


def open_bag(path: Path, options: ReadOptions) -> EventReader:
    bag = _Bag(_storage(path), options.topic)
    return with_frames(bag, bag.sensor if bag.sensor.pixels else None, bag.frames())
