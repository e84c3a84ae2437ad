"""Writes frames as a video or as a folder of pictures."""

from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from capture_app.common.image_file import write_picture
from capture_app.reconstruction.frame import Frame
from capture_app.reconstruction.frame_states import FrameStates, spans_with_frames
from capture_app.schema.damage import DamagedSpan
from drivers.errors import UserError
from drivers.formats.events import Size

if TYPE_CHECKING:
    from capture_app.reconstruction.video import VideoOutput

TIMESTAMPS, FRAME_TABLE, FIT_REPORT = "timestamps.txt", "frames.csv", "fit.json"

_NUMBER = "[0-9]" * 6
FOLDER_PATTERNS = (
    *(f"frames/{_NUMBER}.png", f"keyframes/{_NUMBER}.png", f"hdr/{_NUMBER}.tiff"),
    *(TIMESTAMPS, FRAME_TABLE, FIT_REPORT),
)


class FolderOutput:
    def __init__(self, folder: Path, hdr: bool) -> None:
        self.folder = folder
        self._counts = dict.fromkeys(["frames", "keyframes", *["hdr"] * hdr], 0)
        for name in self._counts:
            (folder / name).mkdir(parents=True)
        self.times: list[int] = []

    def add_frame(self, frame: Frame) -> None:
        self._write("frames", frame.picture)
        self.times.append(frame.t_us)

    def add_keyframe(self, picture: np.ndarray, light: np.ndarray | None = None) -> None:
        self._write("keyframes", picture)
        if light is not None:
            self._write("hdr", light, ".tiff")

    def finish(self, states: FrameStates, damaged: Iterable[DamagedSpan]) -> list[DamagedSpan]:
        """Returns the spans that hold frames."""
        (self.folder / TIMESTAMPS).write_text("".join(f"{t_us}\n" for t_us in self.times), encoding="utf-8")
        states.write_table(self.folder / FRAME_TABLE, self.times, spans := spans_with_frames(damaged, self.times))
        return spans

    def close(self) -> None:
        """Each file is closed as it is written."""

    def _write(self, kind: str, picture: np.ndarray, suffix: str = ".png") -> None:
        write_picture(self.folder / kind / f"{self._counts[kind]:06d}{suffix}", picture)
        self._counts[kind] += 1


def open_output(draft: Path, size: Size, fps: float, hdr: bool = False) -> closing["FolderOutput | VideoOutput"]:
    if draft.suffix.lower() != ".mp4":
        return closing(FolderOutput(draft, hdr))
    if hdr:
        raise UserError("A video cannot hold HDR keyframes. Give a folder as --out.")
    from capture_app.reconstruction.video import VideoOutput  # FFmpeg is slow to load.

    return closing(VideoOutput(draft, size, fps))
