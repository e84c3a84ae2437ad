"""A recording to read: a take, a bare file of events, or a data set with frames of its own."""

import os
from collections.abc import Iterator
from functools import cached_property, partial
from pathlib import Path

from capture_app.common.hashing import content_digest, files_in
from capture_app.common.progress import Progress
from capture_app.schema.drift import DriftCalibration, DriftConditions
from capture_app.schema.journal import read_journal
from capture_app.schema.take import JOURNAL, METADATA, Take, calibration_files
from capture_app.storage.damage_marks import Marks, exported_marks
from capture_app.storage.drift_selector import DriftSelector, conditions_in
from capture_app.storage.source_files import source_files, stamp
from capture_app.storage.take_problems import take_problems
from drivers.datasets.base import FrameEventRecording
from drivers.datasets.containers import ReadOptions
from drivers.datasets.readers import open_recording
from drivers.errors import UserError
from drivers.formats.events import EventPacket
from drivers.formats.reader import Bookmark
from drivers.formats.roi import Roi


class Source:
    """A take uses its own drift calibrations, and a bare file none, unless `calibration` names one."""

    growing = False  # Whether it is a take that is still being recorded.

    def __init__(
        self,
        path: Path,
        calibration: Path | None = None,
        keyframe_every: int | None = None,
        options: ReadOptions | None = None,
    ) -> None:
        self.path, self.keyframe_every = path, keyframe_every or 1
        self.options = options or ReadOptions()
        self.reopen = partial(Source, path, calibration, keyframe_every)  # Takes other options.
        self.file = open_recording(path, options)
        self._files = source_files(path)
        self._files.pop("take", None)  # That gains its verdict later.
        self._stamps, self._digests = self._stamps_now(), dict[str, str]()
        self.take = Take.of(path) if path.is_dir() and (path / METADATA).exists() else None
        self.journal = read_journal(path / JOURNAL) if path.is_dir() else []
        self.requested_times: list[int] | None = None
        self.dataset = self.file if isinstance(self.file, FrameEventRecording) else None
        if keyframe_every and not self.dataset:
            raise UserError(f"The keyframes of {path} are its iris's openings. Leave --keyframe-every out.")
        if calibration and self.dataset:
            raise UserError(f"The keyframes of {path} are pictures, which have no drift. Leave --calibration out.")
        roi = self.file.header.get("roi")
        self.roi = Roi.parse(roi) if roi else None
        if self.roi:
            self.roi.check(self.file.size)
        self.size = self.roi.size if self.roi else self.file.size  # Of the picture.
        own = calibration_files(path) if path.is_dir() else []
        self.calibrations = [DriftCalibration.load(file) for file in ([calibration] if calibration else own)]
        self.calibration = self.calibrations[0] if self.calibrations else None  # At the first opening.
        if self.calibration and calibration not in (None, *own):  # The take's own was in force, as its verdict says.
            self.calibration.check_camera(self.serial)
        self.drift = (
            DriftSelector(self.calibrations, self.file.size, self.roi, self.conditions_at) if self.calibration else None
        )

    def conditions_at(self, t_us: float) -> DriftConditions | None:
        return conditions_in(self.take, self.journal, t_us) if self.take else None

    def digest(self) -> tuple[object, ...]:
        """Tells it from any other by its content, and by how it is read. The first call reads every byte."""
        for role in self._files.keys() - self._digests.keys():
            self._digests[role] = content_digest(files_in(self._files[role]))
        rig = self.take.model_dump_json(include={"camera", "lens", "schedule"}) if self.take else None
        return sorted(self._digests.items()), self.file.encoding, self.options, rig

    def changed(self) -> bool:
        """Since it was opened."""
        return self._stamps_now() != self._stamps

    def changed_error(self) -> UserError:
        return UserError(f"{self.path} changed while it was being read. Try again when it is complete.")

    def _stamps_now(self) -> list[tuple[int, ...] | None]:
        return [stamp(file) if file.exists() else None for file in self._files.values()]

    @property
    def serial(self) -> str:
        """The camera's. Empty if it is not known."""
        if self.take:
            return self.take.camera.serial
        return self.file.header.get("serial_number", "")

    @cached_property
    def marks(self) -> Marks:
        return exported_marks(self.path, self.file.header)

    @cached_property
    def faults(self) -> list[str]:
        """Those of the take that it is, or came from. They are passed on to others, so they name no folder."""
        return [str(one).replace(f"{self.path}{os.sep}", "") for one in take_problems(self.path)] + self.marks.faults

    def read(
        self, progress: Progress | None = None, start: Bookmark | None = None
    ) -> Iterator[tuple[EventPacket, Bookmark]]:
        for packet, place in self.file.read(start):
            yield self.roi.crop(packet) if self.roi else packet, place
            if progress:
                progress(self.file.progress(place))

    def packets(self, progress: Progress | None = None) -> Iterator[EventPacket]:
        return (packet for packet, _ in self.read(progress))

    def set_frame_times(self, times: list[int]) -> None:
        """Frames then come at these times, whatever the rate."""
        self.requested_times = times
        if dataset := self.dataset:
            dataset.output_times = [t_us for t_us in times if dataset.frame_times[0] <= t_us <= dataset.frame_times[-1]]
            if not dataset.output_times:
                raise UserError(f"None of the times lies between the first and the last frame of {self.path}.")
