"""Writes frames as a video or as a folder of pictures."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np

from capture_app.drafts import draft_file, draft_folder
from capture_app.pictures import write_picture
from capture_app.reconstruction.live import Frame
from capture_app.reconstruction.planes import pad
from drivers.errors import UserError
from drivers.events.batch import Size

FIT_REPORT = "fit.json"

_FOLDER_ENTRIES = ("frames", "keyframes", "hdr", "timestamps.txt", FIT_REPORT)
_VIDEO_RANGE = np.round(np.linspace(16, 235, 256)).astype(np.uint8)


class FolderOutput:
    def __init__(self, folder: Path, hdr: bool) -> None:
        self.folder = folder
        self._counts = dict.fromkeys(["frames", "keyframes", *["hdr"] * hdr], 0)
        for name in self._counts:
            (folder / name).mkdir(parents=True)
        self._timestamps = (folder / "timestamps.txt").open("w", encoding="utf-8")

    def add_frame(self, frame: Frame) -> None:
        self._write("frames", frame.picture)
        self._timestamps.write(f"{frame.t_us}\n")

    def add_keyframe(self, picture: np.ndarray, light: np.ndarray | None = None) -> None:
        self._write("keyframes", picture)
        if light is not None:
            self._write("hdr", light, ".tiff")

    def close(self) -> None:
        self._timestamps.close()

    def _write(self, kind: str, picture: np.ndarray, suffix: str = ".png") -> None:
        write_picture(self.folder / kind / f"{self._counts[kind]:06d}{suffix}", picture)
        self._counts[kind] += 1


class VideoOutput:
    """H.264 that any player opens. It needs even sides, so an odd one gains a repeated edge."""

    def __init__(self, path: Path, size: Size, fps: float) -> None:
        width, self._height = (side + side % 2 for side in size)
        self._container = av.open(str(path), "w", format="mp4", options={"movflags": "+faststart"})
        rate = Fraction(fps).limit_denominator(10_000)
        self._stream = self._container.add_stream("libx264", rate, {"preset": "ultrafast", "crf": "18"})
        self._stream.width, self._stream.height, self._stream.pix_fmt = width, self._height, "yuv420p"
        self._planes = np.full((self._height * 3 // 2, width), 128, np.uint8)

    def add_frame(self, frame: Frame) -> None:
        picture = pad(frame.picture if frame.picture.ndim == 2 else frame.picture.transpose(2, 0, 1), 2)
        if picture.ndim == 2:
            self._planes[: self._height] = cv2.LUT(picture, _VIDEO_RANGE)
        else:
            self._planes[:] = cv2.cvtColor(cv2.merge(list(picture)), cv2.COLOR_BGR2YUV_I420)
        self._container.mux(self._stream.encode(av.VideoFrame.from_ndarray(self._planes, "yuv420p")))

    def add_keyframe(self, picture: np.ndarray, light: np.ndarray | None = None) -> None:
        """A video holds the frames alone."""

    def close(self) -> None:
        with self._container:
            self._container.mux(self._stream.encode(None))


@contextmanager
def open_output(
    path: Path, size: Size, fps: float, overwrite: bool = False, hdr: bool = False
) -> Iterator[FolderOutput | VideoOutput]:
    video = path.suffix.lower() == ".mp4"
    if video and hdr:
        raise UserError("A video cannot hold HDR keyframes. Give a folder as --out.")
    if video:
        with draft_file(path, overwrite) as draft, closing(VideoOutput(draft, size, fps)) as encoder:
            yield encoder
    else:
        with draft_folder(path, overwrite, *_FOLDER_ENTRIES) as draft, closing(FolderOutput(draft, hdr)) as folder:
            yield folder
