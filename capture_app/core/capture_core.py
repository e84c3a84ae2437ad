"""What the window is showing: the rig or a recording, with the threads that serve it."""

import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from capture_app.acquisition.commands import Arguments, Command
from capture_app.acquisition.engine import CaptureEngine
from capture_app.acquisition.process import CaptureConfig
from capture_app.acquisition.status import CaptureStatus
from capture_app.analysis.keyframes.scores import OpeningReport
from capture_app.calibration.run import Measurement, calibrate
from capture_app.common.allocator import share_freed_memory
from capture_app.common.paths import recordings_folder
from capture_app.core.label_editor import LabelEditor
from capture_app.core.preview import iris_curve
from capture_app.core.preview.feeds import ReplayFeed
from capture_app.core.preview.resolution import Resolution
from capture_app.core.preview.snapshot import Snapshot
from capture_app.core.preview.worker import Feed, Preview
from capture_app.core.review.session import ReviewSession
from capture_app.core.rig_link import RigLink
from capture_app.core.rig_profile import with_devices
from capture_app.core.schedule_manager import ScheduleManager
from capture_app.core.shot_list_progress import ShotListProgress
from capture_app.core.take_control import TakeControl
from capture_app.core.take_library import TakeLibrary
from capture_app.core.undo import UndoHistory
from capture_app.schema.settings import RigConfig, Settings, camera_key
from capture_app.storage.source import Source
from drivers.cameras.base import CameraInfo, CameraSettings
from drivers.datasets.containers import ReadOptions
from drivers.errors import UserError
from drivers.worker import Worker

_SWITCH_SECONDS = 0.001  # A frame takes the interpreter a dozen times, and by default may wait 5 ms for each.


class PinnedKeyframe(NamedTuple):
    picture: np.ndarray
    caption: str


class CaptureCore:
    """For the GUI thread. Only `close` waits."""

    def __init__(self, settings: Settings, choice: RigConfig, model: str) -> None:
        share_freed_memory()
        sys.setswitchinterval(_SWITCH_SECONDS)
        self.settings, self.choice, self._model = settings, choice, model
        # Settings from the command line are for the first camera that opens, and are not stored.
        self._unclaimed_settings: CameraSettings | None = choice.settings
        self._by_camera = choice.by_camera
        self.link: RigLink | None = None
        self.preview: Preview | None = None
        self.replaying: Path | None = None
        self._open: Callable[[ReadOptions], Source]
        self._last_link: RigLink | None = None
        self._awaiting_preview = False
        self._simulated_focus: int | None = None
        self._retiring: list[Worker] = []
        self.history, self.library = UndoHistory(), TakeLibrary(self.folder)
        self.labels = LabelEditor(self.library, self.history)
        self.scheduling = ScheduleManager(settings, self.send, self.history)
        self.shot_progress = ShotListProgress(settings, self.library)
        self.recording = TakeControl(settings, self.labels)
        self.review = ReviewSession(model, round(settings.review_cache_gb * 1e9), self.library, self.labels)
        self.resolution = Resolution()
        self.on_snapshot: Callable[[], None] = lambda: None  # The preview's threads call it.
        self.pinned: PinnedKeyframe | None = None

    @property
    def folder(self) -> Path:
        return self.settings.recordings or recordings_folder()

    @property
    def shooting(self) -> bool:
        """From the start delay until the verdict."""
        return self.recording.countdown is not None or bool(self.link and self.link.busy)

    @property
    def replay(self) -> ReplayFeed | None:
        feed = self.preview.feed if self.preview else None
        return feed if isinstance(feed, ReplayFeed) else None

    @property
    def snapshot(self) -> Snapshot:
        if self.link and not self.replaying and self.link.message:
            return Snapshot(message=self.link.message)
        return self.preview.snapshot if self.preview else Snapshot()

    @property
    def openings(self) -> list[OpeningReport]:
        """The preview's. Those of a recording have its analysis's scores, which are from every pixel."""
        link, offset_us, known = self.link, 0, self.replay.openings if self.replay else ()
        if not self.replaying and link and link.status and (monitor := link.monitor):
            takes = (take for take in link.status.takes[::-1] if take.folder == monitor.folder)
            offset_us, known = next((take.clock_offset_us for take in takes), 0), monitor.openings

        def analysed(report: OpeningReport) -> OpeningReport:
            for cycle, scores, closure_db in known:
                if cycle.open_t_us <= report.middle_us - offset_us <= cycle.motion_t_us:
                    return replace(report, scores=scores, closure_db=closure_db)
            return report

        return list(map(analysed, self.snapshot.openings))

    @property
    def iris(self) -> np.ndarray:
        if (replay := self.replay) and replay.source.take and replay.source.journal:
            return iris_curve.commanded(replay.source.journal, replay.source.take.lens.travel)
        if not self.replaying and self.link and self.link.status and self.link.status.commands:
            return iris_curve.commanded(self.link.status.commands, self.link.status.lens.travel)
        return iris_curve.observed(self.snapshot.cycles)

    def show_rig(self, choice: RigConfig | None = None, calibrate_first: Measurement | None = None) -> None:
        """Connects afresh, unless a take is being recorded."""
        self._retire_preview()
        self.replaying = None
        if self.link and self.link.busy:
            return
        self._release_rig()
        if choice:
            self.choice = choice
            self.settings.rig = with_devices(self.settings.rig, choice)
        choice = replace(self.choice, settings=self._unclaimed_settings or CameraSettings(), by_camera=self._by_camera)
        if self._simulated_focus is not None:  # A real lens stays where it was left, too.
            choice = replace(choice, simulation=replace(choice.simulation, focus=self._simulated_focus))
        measure = partial(calibrate, calibrate_first) if calibrate_first else None
        launch = CaptureConfig(choice, self.settings.schedule, self.settings.idle_minutes, measure)
        self.scheduling.reset()
        self.link = RigLink(launch, self.folder, self._last_link)

    def configure_camera(self, settings: CameraSettings) -> None:
        """Remembers them for the camera that is open, and for no other."""
        if not (self.link and self.link.status):
            return
        old = (camera := self.link.status.camera).settings
        try:
            self._configure(camera, settings)
        except UserError as error:
            self.link.refusals.append(str(error))
            return
        if settings != old:
            undo, redo = (partial(self._configure, camera, one) for one in (old, settings))
            self.history.add("changing the camera's settings", undo, redo)

    def move_axis(self, name: str, position: int) -> None:
        old = self.link.status.lens.axes[name].position if self.link and self.link.status else None
        self.send(CaptureEngine.move_axis, name, position)
        if old is not None and old != position:
            undo, redo = (partial(self.send, CaptureEngine.move_axis, name, one) for one in (old, position))
            self.history.add(f"moving the {name} from {old} to {position}", undo, redo)

    def set_backlash(self, on: bool) -> None:
        self.send(CaptureEngine.set_backlash, on)
        undo, redo = (partial(self.send, CaptureEngine.set_backlash, one) for one in (not on, on))
        self.history.add(f"turning the backlash correction {'on' if on else 'off'}", undo, redo)

    def _configure(self, camera: CameraInfo, settings: CameraSettings) -> None:
        if not (self.link and self.link.status) or camera_key(self.link.status.camera) != camera_key(camera):
            raise UserError("That camera is not connected.")
        camera.check(settings)
        old = self.link.status.camera.settings
        if self.link.busy and (settings.roi, settings.trigger) != (old.roi, old.trigger):
            raise UserError("The region and the trigger input cannot change in a take.")
        self._claim_settings(camera)
        own = {camera_key(camera): replace(settings, masked=())}  # The mask is stored with the hot pixels.
        self._by_camera = self._by_camera | own
        self.settings.rig = replace(self.settings.rig, by_camera=self.settings.rig.by_camera | own)
        if (settings.roi, settings.trigger) == (old.roi, old.trigger):
            self.send(CaptureEngine.configure_camera, settings)
        else:
            self.show_rig()

    def show_recording(self, source: Path | Source) -> None:
        """The rig rests meanwhile, unless it has a take to finish."""
        if isinstance(source, Path):
            self.replaying, self._open, self._read_options = source, partial(Source, source, None, None), ReadOptions()
            self.reopen_recording()
        else:
            self.replaying, self._open, self._read_options = source.path, source.reopen, source.options
            self._replay(lambda: source)

    def reopen_recording(self, **changes: Any) -> None:
        """With other `ReadOptions`."""
        if self.replaying:
            self._read_options = replace(self._read_options, **changes)
            self._replay(partial(self._open, self._read_options))

    def _replay(self, open_source: Callable[[], Source]) -> None:
        self._retire_preview()
        if self.link and not self.link.busy:
            self._release_rig()
        self.preview = self._start_preview(lambda: ReplayFeed(open_source()))

    def send(self, command: Command[Arguments, object], /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> None:
        if self.link:
            self.link.send(command, *args, **kwargs)

    def record_or_stop(self) -> None:
        if not (self.link and self.link.take):
            self.scheduling.set_focusing(False)
        if self.link:
            self.recording.record_or_stop(self.link)
        self.review.poll(self.shooting)

    def pin(self) -> None:
        if (snapshot := self.snapshot).keyframe is not None:
            self.pinned = PinnedKeyframe(snapshot.keyframe, self.keyframe_caption)

    @property
    def keyframe_caption(self) -> str:
        if not (openings := self.snapshot.openings):
            return ""
        scores, status = openings[-1].scores, self.link.status if self.link and not self.replaying else None
        used = [one.schedule for one in status.openings if one.t_us <= openings[-1].middle_us] if status else []
        setting = f"A_E {used[-1].aperture:g}, v_A {used[-1].speed:g}: " if used else ""
        return f"{setting}{scores.fired:.1%} fired, noise {scores.noise:.1%}"

    def record_into(self, folder: Path) -> None:
        self.settings.recordings = self.library.folder = folder
        self.library.rescan()
        if self.link:
            self.link.folder = folder

    def request_full_result(self) -> None:
        if self.preview:
            self.preview.last_cycle.request()

    def poll(self) -> None:
        link = self.link
        if link and link.status and not (link.lost or self.preview):
            self.preview = self._start_preview(link.feed, lambda: link.status)
            self._awaiting_preview = True
        if link and self.preview and self._awaiting_preview and (self.preview.feed or self.preview.failed):
            self._awaiting_preview = False
            link.send(CaptureEngine.set_cycling, True)  # Only now, or the preview would miss the first opening.
        status = link.status if link and not link.lost else None
        self.scheduling.poll(status, None if self.replaying else self.preview)
        if self.preview:
            self.preview.focusing = self.scheduling.focusing
        self.shot_progress.poll(status, self.scheduling)
        self.recording.poll(link, can_record=bool(status and not status.fault and not self.scheduling.occupied))
        self.review.poll(self.shooting)

    def close(self) -> None:
        self._retire_preview()
        self._release_rig()
        self.review.close()
        self.library.close()
        for thread in self._retiring:
            thread.join()

    def _start_preview(
        self, open_feed: Callable[[], Feed], status: Callable[[], CaptureStatus | None] = lambda: None
    ) -> Preview:
        return Preview(open_feed, self._model, status, lambda _: self.on_snapshot(), resolution=self.resolution)

    def _retire_preview(self) -> None:
        if self.preview:
            self._retire(self.preview)
            self.preview, self._awaiting_preview = None, False

    def _claim_settings(self, camera: CameraInfo) -> None:
        if settings := self._unclaimed_settings:
            own = {camera_key(camera): self._by_camera.get(camera_key(camera), settings)}
            self._by_camera, self._unclaimed_settings = self.settings.rig.by_camera | own, None

    def _release_rig(self) -> None:
        if self.link:
            if status := self.link.status:
                self._claim_settings(status.camera)
                if status.lens.simulated:
                    self._simulated_focus = status.lens.axes["focus"].position
            self._retire(self.link)
            self._last_link, self.link = self.link, None

    def _retire(self, worker: Preview | RigLink) -> None:
        worker.stop()
        self._retiring = [*(thread for thread in self._retiring if thread.is_alive()), worker.thread]
