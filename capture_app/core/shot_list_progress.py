"""From one take to the next, by the shot list."""

from pathlib import Path

from capture_app.acquisition.status import CaptureStatus
from capture_app.core.schedule_manager import ScheduleManager
from capture_app.core.take_library import TakeLibrary
from capture_app.schema.labels import Labels
from capture_app.schema.settings import Settings
from capture_app.storage.library import LibraryEntry
from capture_app.storage.shot_list import Shot, ShotList, read_shot_list, takes_left
from drivers.errors import UserError, explain


class ShotListProgress:
    def __init__(self, settings: Settings, library: TakeLibrary) -> None:
        self._library = library
        self.shot_list: ShotList | None = None
        self.shots: list[Shot] = []
        self.left: list[int] = []  # Takes still wanted of each shot.
        self.index = 0
        self.problem = ""
        self._settings = settings
        self._counted: list[LibraryEntry] | None = None
        self._applied: Shot | None = None
        self._judged: Path | None = None
        self.open_list(settings.shot_list)

    def open_list(self, path: Path | None) -> None:
        try:
            self.shot_list = read_shot_list(path) if path else None
        except (OSError, UserError) as error:
            self.problem = explain(error)
            return
        self.shots = self.shot_list.shots if self.shot_list else []
        self._settings.shot_list = path
        self._settings.labels = self._settings.labels.model_copy(update={"shot": ""})
        self.index, self.left, self.problem, self._counted, self._applied = 0, [], "", None, None

    def skip(self, step: int) -> None:
        self.index = (self.index + step) % max(len(self.shots), 1)

    def poll(self, status: CaptureStatus | None, scheduling: ScheduleManager) -> None:
        latest = status.takes[-1] if status and status.takes else None
        if latest and latest.verdict and latest.folder != self._judged:
            self._judged = latest.folder
            self._library.rescan(latest.folder)
        takes = self._library.takes if self._library.complete else None
        if not self.shots or takes is None or (latest and latest.recording):
            return
        if takes is not self._counted:
            self._counted = takes
            self._advance(takes_left(self.shots, takes))
        if status and (shot := self.shots[self.index]) is not self._applied:
            self._applied, settings = shot, self._settings
            settings.labels = Labels(scene=shot.scene, tags=shot.tags, notes=shot.notes, shot=shot.key)
            settings.cycles = shot.cycles or settings.cycles
            scheduling.follow(shot.schedule(settings.schedule))

    def _advance(self, left: list[int]) -> None:
        """Goes on when a shot is done, and back to one whose take was rejected."""
        before, self.left = self.left, left
        if reopened := [index for index, (old, new) in enumerate(zip(before, left, strict=False)) if new > old]:
            self.index = reopened[0]
        elif not left[self.index] and (not before or before[self.index]):
            order = [*range(self.index, len(left)), *range(self.index)]
            self.index = next((index for index in order if left[index]), self.index)
