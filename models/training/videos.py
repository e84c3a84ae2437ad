"""Filmed video as a scene's backdrop, for things that change shape as real ones do."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from pathlib import Path

import av
import cv2
import numpy as np

from capture_app.reconstruction.flow import FlowPreset, optical_flow
from drivers.errors import FormatError
from drivers.formats.events import Size
from drivers.sim.scene import GAMMA

_SUFFIXES = (".avi", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".webm")
_MAX_FRAMES, _MAX_HEIGHT = 900, 480


@dataclass(frozen=True)
class Video:
    frames: np.ndarray  # 8-bit grey.
    fps: float


def load_videos(folder: Path) -> list[Video]:
    return [_load(path) for path in sorted(folder.glob("*")) if path.suffix.lower() in _SUFFIXES]


def _grey(frame: av.VideoFrame) -> np.ndarray:
    scale = min(_MAX_HEIGHT / frame.height, 1)
    return frame.to_ndarray(format="gray", width=round(frame.width * scale), height=round(frame.height * scale))


def _load(path: Path) -> Video:
    try:
        with av.open(path) as container:
            stream = container.streams.video[0]
            frames = [_grey(frame) for frame in islice(container.decode(stream), _MAX_FRAMES)]
            return Video(np.stack([frames[0], frames[1], *frames[2:]]), float(stream.average_rate or 25))
    except (av.FFmpegError, IndexError):
        raise FormatError(f"Cannot read {path} as a video. Take it out of the folder.") from None


class Excerpt:
    """A random part of a video, played to and fro, in linear light. Optical flow gives the times between frames."""

    def __init__(self, video: Video, size: Size, rng: np.random.Generator, zoom: float, pace: float = 1.0) -> None:
        """`zoom` is from 0, for the whole height, to 1, for the video's own pixels."""
        frames = video.frames
        largest = min(frames.shape[1] / size.height, frames.shape[2] / size.width)
        scale = min(largest ** (1 - zoom), largest)
        height, width = int(size.height * scale), int(size.width * scale)
        top, left = rng.integers(frames.shape[1] - height + 1), rng.integers(frames.shape[2] - width + 1)
        self._frames, self._size = frames[:, top : top + height, left : left + width], size
        self._first, self._fps = int(rng.integers(len(frames))), video.fps * pace
        self._grid = np.dstack([*np.indices(size.shape, np.float32)[::-1]])
        self._interval = lru_cache(None)(self._prepare)

    def render(self, t: float) -> np.ndarray:
        index, share = divmod(t * self._fps, 1)
        earlier, later, flow = self._interval(int(index))
        early, late = (
            cv2.remap(frame, cv2.scaleAdd(flow, way, self._grid), None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
            for frame, way in ((earlier, -share), (later, 1 - share))
        )
        return cv2.addWeighted(early, 1 - share, late, share, 0)

    def velocity(self, t: float) -> np.ndarray:
        """In pixels a second."""
        return self._interval(int(t * self._fps // 1))[2] * np.float32(self._fps)

    def _prepare(self, index: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        last = len(self._frames) - 1
        places = (abs((self._first + index + step + last) % (2 * last) - last) for step in (0, 1))
        greys = [cv2.resize(self._frames[place], self._size, interpolation=cv2.INTER_AREA) for place in places]
        earlier, later = ((grey / np.float32(255)) ** np.float32(GAMMA) + np.float32(0.004) for grey in greys)
        return earlier, later, optical_flow(greys[0], greys[1], FlowPreset.MEDIUM)
