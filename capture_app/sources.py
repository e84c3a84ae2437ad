"""A recording to read: a take, a bare file of events, or footage with frames of its own."""

from collections.abc import Callable, Iterator
from pathlib import Path

from capture_app.calibration.drift import DriftCalibration
from capture_app.keyframes.maker import Denoiser, KeyframeMaker, undenoised
from capture_app.photo_pipeline import Photo, PhotoPipeline
from capture_app.pipeline import BasePipeline, Pipeline, check_fps, frame_times
from capture_app.takes.journal import read_journal
from capture_app.takes.take import CALIBRATION, JOURNAL, METADATA, Take
from drivers.errors import UserError
from drivers.events.batch import Batch
from drivers.events.reader import Bookmark
from drivers.events.roi import Roi
from drivers.footage.base import Footage
from drivers.footage.containers import ReadOptions
from drivers.footage.readers import open_recording

Progress = Callable[[float], None]  # Takes the share that is done.


class Source:
    """A take uses its own copy of the drift calibration, and a bare file none, unless `calibration` names one."""

    def __init__(
        self,
        path: Path,
        calibration: Path | None = None,
        keyframe_every: int | None = None,
        options: ReadOptions | None = None,
    ) -> None:
        self.path, self.keyframe_every = path, keyframe_every or 1
        self.file = open_recording(path, options)
        self.take = Take.of(path) if path.is_dir() and (path / METADATA).exists() else None
        self.journal = read_journal(path / JOURNAL) if path.is_dir() else []
        self.requested_times: list[int] | None = None
        self.footage = self.file if isinstance(self.file, Footage) else None
        if keyframe_every and not self.footage:
            raise UserError(f"The keyframes of {path} are its iris's openings. Leave --keyframe-every out.")
        if calibration and self.footage:
            raise UserError(f"The keyframes of {path} are pictures, which have no drift. Leave --calibration out.")
        roi = self.file.header.get("roi")
        self.roi = Roi.parse(roi) if roi else None
        if self.roi:
            self.roi.check(self.file.size)
        self.size = self.roi.size if self.roi else self.file.size  # Of the picture.
        if calibration is None and path.is_dir() and (path / CALIBRATION).exists():
            calibration = path / CALIBRATION
        self.calibration = DriftCalibration.load(calibration) if calibration else None
        if self.calibration and calibration != path / CALIBRATION:  # The take's own was in force, as its verdict says.
            self.calibration.check_camera(self.serial)
        self.drift = self.calibration.level_offsets(self.file.size, self.roi) if self.calibration else None

    @property
    def serial(self) -> str:
        """The camera's. Empty if it is not known."""
        if self.take:
            return self.take.camera.serial
        return self.file.header.get("serial_number", "")

    def read(self, progress: Progress | None = None, start: Bookmark | None = None) -> Iterator[tuple[Batch, Bookmark]]:
        for batch, place in self.file.read(start):
            yield self.roi.crop(batch) if self.roi else batch, place
            if progress:
                progress(self.file.progress(place))

    def batches(self, progress: Progress | None = None) -> Iterator[Batch]:
        return (batch for batch, _ in self.read(progress))

    def set_frame_times(self, times: list[int]) -> None:
        """Frames then come at these times, whatever the rate."""
        self.requested_times = times
        if footage := self.footage:
            footage.instants = [t_us for t_us in times if footage.frame_times[0] <= t_us <= footage.frame_times[-1]]
            if not footage.instants:
                raise UserError(f"None of the times lies between the first and the last frame of {self.path}.")

    def pipeline(self, fps: float, denoise: Denoiser = undenoised, history: float = 0.0) -> BasePipeline:
        check_fps(fps)
        if not (footage := self.footage):
            return Pipeline(self.size, fps, KeyframeMaker(denoise, self.drift), history, self.requested_times)
        times = footage.frame_times
        photos = (
            Photo(times[index], picture)
            for index, picture in enumerate(footage.pictures())
            if index % self.keyframe_every == 0 or index == len(times) - 1
        )
        instants = footage.instants or frame_times(fps, times[0], times[-1])
        return PhotoPipeline(self.size, footage.gamma, photos, instants, history)
