"""Recordings that hold ordinary frames beside their events."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from drivers.datasets.containers import MAX_GAMMA, MAX_GAP_US, MIN_GAMMA, ContainerReader
from drivers.datasets.pictures import to_8_bits, white_level
from drivers.errors import FormatError, UserError
from drivers.formats.events import EventPacket, LossKind, Size
from drivers.formats.reader import Bookmark, EventReader

LINEAR, ENCODED = 1.0, 2.2  # The gamma of a DAVIS's frames, and of pictures that are made for a screen.

_WINDOW_US = 5_000_000
_MAX_APART_US = 1_000_000  # Between the frames and the events, if they do not overlap.


@dataclass(frozen=True)
class StoredFrames:
    times: list[int]
    load: Callable[[], Iterator[np.ndarray]]  # Grey or RGB, of any depth.
    gamma: float
    window: int | None = None  # How many frames the paper puts between two keyframes.
    exposure_spans: list[tuple[int, int]] | None = None
    output_times: list[int] | None = None  # The times that it asks for frames at, if it has its own.
    bayer: str | None = None  # Its colour filter, by rows.


def with_frames(reader: ContainerReader, sensor: Size | None, frames: StoredFrames | None) -> EventReader:
    """`sensor` is the size that the file states for its events. Without frames, they may hold openings."""
    if frames and len(frames.times) > 1:
        return FrameEventRecording(reader, sensor, frames)
    if frames and frames.times:
        reader.note("Its only frame is not used: keyframes from pictures need two or more.")
    reader.set_size(sensor)
    return reader


def settle_gamma(reader: EventReader, given: float | None) -> None:
    if not isinstance(reader, FrameEventRecording):
        if given is not None:
            raise UserError(f"{reader.path} has no frames, and only frames have a gamma. Leave --gamma out.")
    elif given is not None:
        reader.gamma = float(given)
    elif not MIN_GAMMA <= reader.gamma <= MAX_GAMMA:
        raise FormatError(
            f"{reader.path} gives its frames' gamma as {reader.gamma}. It must be {MIN_GAMMA} to {MAX_GAMMA}: "
            "give --gamma."
        )


class FrameEventRecording(EventReader):
    """Reads only from its start."""

    def __init__(self, reader: ContainerReader, sensor: Size | None, frames: StoredFrames) -> None:
        super().__init__(reader.path)
        self._reader, self._load = reader, frames.load
        self.encoding, self.notes = reader.encoding, reader.notes
        self.frame_times, self.output_times, self.bayer = frames.times, frames.output_times, frames.bayer
        self.exposures = frames.exposure_spans or [(t_us, t_us) for t_us in frames.times]
        self.gamma = frames.gamma  # What the user says, or else the file, or else its format.
        intervals = np.diff(np.array(frames.times, np.float64))
        if len(wrong := np.flatnonzero((intervals < 0) | (intervals > MAX_GAP_US))):
            before, after = (t_us / 1e6 for t_us in frames.times[wrong[0] : wrong[0] + 2])
            raise FormatError(f"The frames' times in {self.path} are damaged: {after:.6f} s follows {before:.6f} s.")
        self.window = frames.window or max(round(_WINDOW_US / max(float(np.median(intervals)), 1)), 1)
        self.size = Size(*next(frames.load()).shape[1::-1])
        if sensor and (sensor.width > self.size.width or sensor.height > self.size.height):
            raise self._misfit(sensor)
        reader.set_size(self.size)

    def originals(self) -> Iterator[np.ndarray]:
        """Yields one 8-bit picture for each of `frame_times`: RGB where the recording is, else grey."""
        for index, picture in zip(range(len(self.frame_times)), self._load(), strict=False):
            if (size := Size(*picture.shape[1::-1])) != self.size:
                raise FormatError(f"Frame {index} of {self.path} is {size}, and the first is {self.size}.")
            yield np.ascontiguousarray(picture if picture.dtype == np.uint8 else to_8_bits(picture, self._white))

    def pictures(self) -> Iterator[np.ndarray]:
        """The same, all grey."""
        for pixels in self.originals():
            yield pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)

    def progress(self, place: Bookmark) -> float:
        return float(np.interp(place.t_us, [self.frame_times[0], self.frame_times[-1] + 1], [0, 1]))

    def read(self, start: Bookmark | None = None) -> Iterator[tuple[EventPacket, Bookmark]]:
        last_us = None
        for packet, place in self._reader.read():
            if packet.out_of_range:
                raise self._misfit(self._reader.extent())
            if len(packet.events):
                if last_us is None and packet.events.t[0] > self.frame_times[-1] + _MAX_APART_US:
                    raise self._apart("begin", int(packet.events.t[0]))
                last_us = packet.until_us
            if packet.losses and (rest := packet.losses[-1]).kind is LossKind.UNREADABLE:
                packet = replace(packet, losses=(rest._replace(end_us=max(rest.end_us, self.frame_times[-1])),))
            yield packet, place
        if last_us is not None and last_us < self.frame_times[0] - _MAX_APART_US:
            raise self._apart("end", last_us)

    @cached_property
    def _white(self) -> float:
        return white_level(self._load())

    def _misfit(self, extent: Size) -> FormatError:
        within = extent.width <= self.size.width and extent.height <= self.size.height
        return FormatError(
            f"The events of {self.path} {'have negative coordinates' if within else f'span {extent} pixels'}, and its "
            f"frames are {self.size}. They must share one sensor's pixels, and tables must be t, x, y, p."
        )

    def _apart(self, edge: str, t_us: int) -> FormatError:
        return FormatError(
            f"The frames of {self.path} run from {self.frame_times[0] / 1e6:.6f} to {self.frame_times[-1] / 1e6:.6f} "
            f"s, but its events {edge} at {t_us / 1e6:.6f} s. They must be on one clock."
        )
