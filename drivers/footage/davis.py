"""A DAVIS camera's `.aedat4` file."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import aedat
import cv2
import numpy as np

from drivers.errors import FormatError
from drivers.events.batch import Events, Size
from drivers.footage.base import Footage, make_events

_WINDOW_US = 5_000_000


class Davis(Footage):
    encoding, gamma = "AEDAT4", 1.0

    def __init__(self, path: Path) -> None:
        self._path = path
        self.frame_times, self.exposure_spans = [], []
        for frame in self._packets("frame"):
            self.size = Size(frame["width"], frame["height"])
            self.bayer = "RGGB" if frame["pixels"].ndim == 3 else None
            begin_us, end_us = frame["exposure_begin_t"] or frame["t"], frame["exposure_end_t"] or frame["t"]
            self.exposure_spans.append((begin_us, end_us))
            self.frame_times.append((begin_us + end_us) // 2)
        if len(self.frame_times) < 2:
            raise FormatError(f"{path} holds fewer than two frames, so it has no keyframes. Record frames too.")
        self.window = max(round(_WINDOW_US / max(float(np.median(np.diff(self.frame_times))), 1)), 1)

    def pictures(self) -> Iterator[np.ndarray]:
        for pixels in self.originals():
            yield pixels if pixels.ndim == 2 else cv2.cvtColor(pixels[..., :3], cv2.COLOR_RGB2GRAY)

    def originals(self) -> Iterator[np.ndarray]:
        return (frame["pixels"] for frame in self._packets("frame"))

    def events(self) -> Iterator[Events]:
        for events in self._packets("events"):
            yield make_events(events["t"], events["x"], events["y"], events["on"])

    def _packets(self, kind: str) -> Iterator[Any]:
        """Of a stereo pair's streams, the first."""
        try:
            decoder = aedat.Decoder(self._path)
            wanted = min(
                (key for key, stream in decoder.id_to_stream().items() if stream["type"] == kind), default=None
            )
            yield from (packet[kind] for packet in decoder if packet["stream_id"] == wanted)
        except RuntimeError as error:
            raise FormatError(
                f"Cannot read {self._path} as AEDAT 4 ({error}). It is cut off, or older: DV converts those."
            ) from None
