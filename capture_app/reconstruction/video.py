"""Writes frames as a video."""

from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np

from capture_app.reconstruction.frame import Frame
from capture_app.reconstruction.frame_states import FrameStates, spans_with_frames
from capture_app.reconstruction.pass_start import pad
from capture_app.schema.damage import DamagedSpan
from drivers.formats.events import Size

_VIDEO_RANGE = np.round(np.linspace(16, 235, 256)).astype(np.uint8)


def _open_mp4(path: Path) -> av.container.OutputContainer:
    return av.open(str(path.absolute()), "w", format="mp4", options={"movflags": "+faststart"})


class VideoOutput:
    """H.264 that any player opens. It needs even sides, so an odd one gains a repeated edge."""

    def __init__(self, path: Path, size: Size, fps: float) -> None:
        width, self._height = (side + side % 2 for side in size)
        self._container = _open_mp4(path)
        self.times: list[int] = []
        rate = Fraction(fps).limit_denominator(10_000)
        self._stream = self._container.add_stream("libx264", rate, {"preset": "ultrafast", "qp": "17"})
        codec = self._stream.codec_context
        codec.width, codec.height, codec.pix_fmt = width, self._height, "yuv420p"
        self._planes = np.full((self._height * 3 // 2, width), 128, np.uint8)

    def add_frame(self, frame: Frame) -> None:
        picture = pad(frame.picture if frame.picture.ndim == 2 else frame.picture.transpose(2, 0, 1), 2)
        if picture.ndim == 2:
            self._planes[: self._height] = cv2.LUT(picture, _VIDEO_RANGE)
        else:
            self._planes[:] = cv2.cvtColor(cv2.merge(list(picture)), cv2.COLOR_BGR2YUV_I420)
        self._container.mux(self._stream.encode(av.VideoFrame.from_ndarray(self._planes, "yuv420p")))
        self.times.append(frame.t_us)

    def add_keyframe(self, picture: np.ndarray, light: np.ndarray | None = None) -> None:
        """A video holds the frames alone."""

    def finish(self, states: FrameStates, damaged: Iterable[DamagedSpan]) -> list[DamagedSpan]:
        return spans_with_frames(damaged, self.times)

    def close(self) -> None:
        with self._container:
            self._container.mux(self._stream.encode(None))


def add_video_comment(path: Path, comment: str) -> None:
    """Players show it among the file's properties. The frames are copied as they are."""
    plain = path.replace(path.with_name(f".{path.name}"))
    with av.open(str(plain.absolute())) as source, _open_mp4(path) as video:
        video.metadata["comment"] = comment
        stream = video.add_stream_from_template(source.streams.video[0])
        for packet in source.demux():
            if packet.dts is not None:
                packet.stream = stream
                video.mux(packet)
    plain.unlink()
