"""Writes frames as a video or as a folder of pictures. The result appears whole, or not at all."""

import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager
from fractions import Fraction
from pathlib import Path
from tempfile import TemporaryDirectory

import av
import cv2
import numpy as np

from capture_app.reconstruction.live import Frame
from drivers.errors import UserError
from drivers.events.batch import Size

_FOLDER_ENTRIES = ("frames", "keyframes", "timestamps.txt")
_VIDEO_RANGE = np.round(np.linspace(16, 235, 256)).astype(np.uint8)


class FolderOutput:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._counts = {"frames": 0, "keyframes": 0}
        for name in self._counts:
            (folder / name).mkdir(parents=True)
        self._timestamps = (folder / "timestamps.txt").open("w", encoding="utf-8")

    def add_frame(self, frame: Frame) -> None:
        self._write("frames", frame.picture)
        self._timestamps.write(f"{frame.t_us}\n")

    def add_keyframe(self, picture: np.ndarray) -> None:
        self._write("keyframes", picture)

    def close(self) -> None:
        self._timestamps.close()

    def _write(self, kind: str, picture: np.ndarray) -> None:
        (self._folder / kind / f"{self._counts[kind]:06d}.png").write_bytes(cv2.imencode(".png", picture)[1].data)
        self._counts[kind] += 1


class VideoOutput:
    """H.264 that any player opens. It needs even sides, so an odd one gains a repeated edge."""

    def __init__(self, path: Path, size: Size, fps: float) -> None:
        width, self._height = (side + side % 2 for side in size)
        self._container = av.open(str(path), "w", format="mp4")
        rate = Fraction(fps).limit_denominator(10_000)
        self._stream = self._container.add_stream("libx264", rate, {"preset": "superfast", "crf": "18"})
        self._stream.width, self._stream.height, self._stream.pix_fmt = width, self._height, "yuv420p"
        self._planes = np.full((self._height * 3 // 2, width), 128, np.uint8)

    def add_frame(self, frame: Frame) -> None:
        margins = [(0, side % 2) for side in frame.picture.shape]
        self._planes[: self._height] = np.pad(cv2.LUT(frame.picture, _VIDEO_RANGE), margins, mode="edge")
        self._container.mux(self._stream.encode(av.VideoFrame.from_ndarray(self._planes, "yuv420p")))

    def add_keyframe(self, picture: np.ndarray) -> None:
        """A video holds the frames alone."""

    def close(self) -> None:
        with self._container:
            self._container.mux(self._stream.encode(None))


@contextmanager
def open_output(path: Path, size: Size, fps: float, overwrite: bool = False) -> Iterator[FolderOutput | VideoOutput]:
    video = path.suffix.lower() == ".mp4"
    if path.exists() and path.is_dir() == video:
        raise UserError(f"{path} is a {'folder' if video else 'file'}. Give a folder, or a file ending in .mp4.")
    if not overwrite and path.exists() and (path.stat().st_size if video else any(path.iterdir())):
        raise UserError(f"{path} already exists and is not empty. Choose another --out, or add --overwrite.")
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".unfinished-", dir=path if path.is_dir() else path.parent) as scratch:
        draft = Path(scratch) / "output"
        with closing(VideoOutput(draft, size, fps) if video else FolderOutput(draft)) as output:
            yield output
        if video:
            draft.replace(path)
            return
        path.mkdir(exist_ok=True)
        for name in _FOLDER_ENTRIES:  # Whatever else is in the folder is the user's.
            if (path / name).is_dir():
                shutil.rmtree(path / name)
            (draft / name).replace(path / name)
