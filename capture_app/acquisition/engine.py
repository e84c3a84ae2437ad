"""Runs the rig: one thread reads the camera and another moves the lens, and neither waits for anything else."""

import logging
import threading
from collections import deque
from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np

from capture_app import __version__
from capture_app.acquisition.camera_reader import CameraReader
from capture_app.acquisition.iris_scheduler import IrisScheduler, IrisState
from capture_app.acquisition.lens_maintenance import LensMaintenance
from capture_app.acquisition.recorder import OnRecorded, Recorder
from capture_app.acquisition.rig import RigDevices
from capture_app.acquisition.ring_buffer import RingBuffer
from capture_app.acquisition.status import CaptureStatus, CommandedOpening, cue, rig_warnings
from capture_app.acquisition.stream_router import StreamRouter
from capture_app.acquisition.take_sequencer import TakeSequencer
from capture_app.schema.drift import DriftCalibration, DriftConditions, best_fit
from capture_app.schema.journal import JournalEntry
from capture_app.schema.labels import Labels
from capture_app.schema.schedule import Schedule
from capture_app.schema.settings import IDLE_MINUTES, RigConfig
from capture_app.schema.take import Ending, Take
from capture_app.storage.calibrations import autofocus_sharpness
from drivers.cameras.base import CameraSettings
from drivers.errors import DeviceError, UserError, explain
from drivers.worker import Worker

_log = logging.getLogger(__name__)
_IRIS_STATES = {state.value for state in IrisState}
_LATE = 0.02
_READ_TIMEOUT = 0.05
_OVERLOADED = "This computer cannot keep up with the camera. Raise the thresholds or set a region."


class CaptureEngine:
    """The iris rests until `set_cycling` or `record`.

    `close` finishes any take and leaves the iris open and still. The engine judges no take: `on_recorded` gets each.
    """

    def __init__(
        self,
        rig: RigDevices,
        schedule: Schedule,
        calibrations: Sequence[DriftCalibration] = (),
        ring: RingBuffer | None = None,
        idle_minutes: float = IDLE_MINUTES,
        hottest_lens: float = RigConfig.hottest_lens,
        on_recorded: OnRecorded = lambda _: None,
    ) -> None:
        self.calibrations, self._on_recorded = calibrations, on_recorded
        self.checks_focus = True  # A board for the drift calibration is out of focus on purpose.
        self._rig, self._clock, self._ring = rig, rig.clock, ring
        motorised = not (rig.lens.info.simulated or rig.lens.info.manual)
        self._idle_limit = 60 * idle_minutes if motorised else float("inf")
        self._reader = CameraReader(rig.camera, rig.clock)
        self._stream = self._reader.stream
        self._maintenance = LensMaintenance(rig.lens, rig.clock, hottest_lens, self._note)
        self._camera_seen = rig.camera.info, rig.camera.overflows
        self._used = self._clock.now()
        self._paused = True
        self._fault: str | None = None
        self._commands: deque[JournalEntry] = deque(maxlen=200)
        self._openings: deque[tuple[CommandedOpening, int]] = deque(maxlen=4)  # Each with the bytes sent by then.
        self._takes = StreamRouter(self._stream)
        self._closing = threading.Event()
        self._threads: list[Worker] = []
        self._camera_released = self._lens_lost = False
        self._scheduler = IrisScheduler(rig.lens, self._clock, schedule, self._note)

    def start(self) -> None:
        self._threads = [
            Worker("camera", self._run_camera, self._lose_camera),
            Worker("lens", self._run_lens, self._lose_lens),
        ]

    def step(self) -> None:
        """Instead of `start`, on a virtual clock: one turn of the lens and one of the camera."""
        wait = _READ_TIMEOUT
        try:
            wait = wait if self._lens_lost else self._move_lens()
        except DeviceError as error:
            self._lose_lens(error)
        try:
            self._clock.sleep(wait) if self._camera_released else self._read_camera(wait)
        except DeviceError as error:
            self._lose_camera(error)

    def set_schedule(self, schedule: Schedule, reason: str = "") -> None:
        """A `reason` is adaptive mode's, which is no sign of an operator."""
        self._scheduler.change(schedule)
        if reason:
            self._note("adaptive", self._clock.now(), {"reason": reason, **vars(schedule)})
        else:
            self._used = self._clock.now()

    def open_soon(self) -> None:
        """One opening, without waiting out the period. A take keeps to its schedule."""
        if not self._takes.sequencer:
            self._scheduler.open_soon()
        self._used = self._clock.now()

    def set_cycling(self, cycling: bool) -> None:
        """A take keeps the iris cycling regardless."""
        self._paused, self._used = not cycling, self._clock.now()

    def record(
        self, parent: Path, cycles: int | None = None, labels: Labels | None = None, until_good: bool = False
    ) -> Path:
        """With `until_good` the take has no set end: a `TakeMonitor` counts its good cycles, and calls `complete`."""
        if self._fault:
            raise DeviceError(self._fault)
        if self._takes.sequencer:
            raise UserError("A take is already being recorded. Stop it first.")
        take = Take(
            app_version=__version__,
            started=datetime.now().astimezone(),
            camera=self._rig.camera.info,
            lens=self._rig.lens.info,
            simulation=self._rig.simulation,
            schedule=self._scheduler.wanted,
            cycles_wanted=None if until_good else cycles,
            good_cycles_wanted=cycles if until_good else None,
            autofocus_sharpness=autofocus_sharpness(self._rig.camera.info, self._rig.lens.info)
            if self.checks_focus
            else None,
        )
        calibration = self._calibration_for(take.schedule)
        sequencer = TakeSequencer(Recorder(parent, take, labels or Labels(), calibration, self._on_recorded))
        _log.info("Recording %s: cycles %s, %s", sequencer.recorder.folder, cycles, take.schedule)
        self._takes.begin(sequencer)
        if self._fault:  # It struck while the folder was being made.
            self._abort_take(self._fault)
        return sequencer.recorder.folder

    def stop(self) -> None:
        """Ends the take with one more opening, so that its last window has both keyframes. Twice, ends it at once."""
        if sequencer := self._takes.sequencer:
            if sequencer.stopping and sequencer.end_s is None:
                sequencer.cut(Ending.STOPPED, self._clock.now())
            sequencer.stopping = True

    def complete(self, take: Path) -> None:
        """Ends this take with the opening that it has last had, if it is still being recorded."""
        if (sequencer := self._takes.sequencer) and sequencer.recorder.folder == take:
            sequencer.complete()

    def record_or_stop(self, parent: Path, cycles: int | None, labels: Labels, until_good: bool = False) -> None:
        """The Record key. Only the engine knows for sure whether a take is running."""
        if self._takes.sequencer:
            self.stop()
        else:
            self.record(parent, cycles, labels, until_good)

    def configure_camera(self, settings: CameraSettings) -> None:
        self._rig.camera.configure(settings)
        self._used = self._clock.now()

    def move_axis(self, name: str, position: int) -> None:
        """In a take it waits for the end, because it would hold the iris up."""
        self._maintenance.move_axis(name, position)
        self._used = self._clock.now()

    def set_backlash(self, on: bool) -> None:
        self._maintenance.set_backlash(on)

    def status(self) -> CaptureStatus:
        scheduler, camera, lens = self._scheduler, self._rig.camera, self._rig.lens.info
        backlog_us = self._reader.backlog_us
        warnings = [*rig_warnings(camera.info, lens), self._maintenance.warning]
        if backlog_us > 1_000_000 and not self._fault:
            warnings.append(f"The camera's data is {backlog_us / 1e6:.0f} s behind.")
        return CaptureStatus(
            camera=camera.info,
            lens=lens,
            camera_celsius=camera.temperature,
            lens_health=self._maintenance.health,
            schedule=scheduler.schedule,
            wanted=scheduler.wanted,
            cycling=scheduler.cycling,
            cue=cue(scheduler) if lens.manual else None,
            fault=self._fault,
            warnings=[warning for warning in warnings if warning],
            backlog_us=backlog_us,
            commands=list(self._commands.copy()),
            openings=[commanded for commanded, _ in self._openings.copy()],
            bytes_per_second=self._bytes_per_second(),
            takes=self._takes.statuses(self._clock.now()),
            until_closing=max(scheduler.spare_time, 0),
        )

    def close(self) -> None:
        self._closing.set()
        for thread in self._threads:
            thread.join()
        try:
            if not self._camera_released:
                self._release_camera()
            self._scheduler.park()
            self._maintenance.run_pending()
        except DeviceError as error:
            _log.exception("Releasing the rig failed")
            self._fault = self._fault or str(error)
        finally:
            self._takes.end(Ending.FAILED)
            self.join_takes()

    def join_takes(self) -> None:
        """Waits until the takes that have ended are closed."""
        self._takes.join()

    def _run_camera(self) -> None:
        while not self._closing.is_set():
            self._read_camera(_READ_TIMEOUT)
        self._release_camera()  # A camera must be closed by the thread that reads it.

    def _run_lens(self) -> None:
        while not self._closing.is_set():
            self._clock.sleep(self._move_lens())

    def _release_camera(self, fault: str | None = None, drain: bool = True) -> None:
        """Writes out what the camera still holds, and only then ends the take."""
        self._camera_released = True
        with closing(self._rig.camera):
            try:
                if drain:
                    self._pass_on(self._reader.finish())
            finally:
                if fault:
                    self._abort_take(fault)
            self._takes.end(Ending.FAILED if self._fault else Ending.STOPPED)

    def _read_camera(self, timeout: float) -> None:
        camera, (info, overflows) = self._rig.camera, self._camera_seen
        words = self._reader.read(timeout)
        self._camera_seen = camera.info, camera.overflows
        if camera.info != info:
            if (sequencer := self._takes.sequencer) and sequencer.start_s is None:
                sequencer.recorder.take.camera = camera.info  # The take has yet to begin, so these are its settings.
            self._note("camera", self._clock.now(), asdict(camera.info.settings))
        if camera.overflows != overflows:
            self._note("gap", self._stream.host_s(self._stream.now_us), {})
        self._pass_on(words)
        if len(words) and self._reader.overloaded:
            self._fail(_OVERLOADED)
            if not self._takes.sequencer or self._reader.out_of_memory:
                raise DeviceError(_OVERLOADED)

    def _pass_on(self, words: np.ndarray) -> None:
        if len(words):
            self._takes.write(words)
            if self._ring:
                self._ring.write(words.data.cast("B"), self._stream.now_us)

    def _move_lens(self) -> float:
        """Returns how long to wait before the next call."""
        now, sequencer = self._clock.now(), self._takes.sequencer
        if sequencer:
            self._used = now
        ready = self._stream.now_us >= 0 and not self._fault
        self._scheduler.cycling = ready and (
            bool(sequencer) or not (self._paused or now - self._used > self._idle_limit)
        )
        if sequencer and ready:
            sequencer.steer(self._scheduler, now)
        if not sequencer and self._scheduler.state is IrisState.OPEN:
            self._maintenance.run_pending()
        self._maintenance.check_health(self._scheduler.spare_time)
        return self._scheduler.tick()

    def _lose_lens(self, error: BaseException) -> None:
        self._lens_lost = True
        self._fail(explain(error))

    def _lose_camera(self, error: BaseException) -> None:
        self._fault = self._fault or explain(error)
        # Any other error may have struck between reading and writing, and what follows would leave a hole.
        self._release_camera(explain(error), drain=isinstance(error, DeviceError))

    def _fail(self, message: str) -> None:
        """Ends the take at this moment of the sensor's time, so that everything up to it is still written."""
        if not self._fault:
            _log.error("Capture stops: %s", message)
        self._fault = self._fault or message
        if (sequencer := self._takes.sequencer) and sequencer.end_s is None:
            self._note("fault", now := self._clock.now(), {"message": message})
            sequencer.cut(Ending.FAILED, now)

    def _abort_take(self, message: str) -> None:
        self._note("fault", self._clock.now(), {"message": message})
        self._takes.end(Ending.FAILED)

    def _note(self, kind: str, host_s: float, details: dict[str, Any]) -> None:
        entry = JournalEntry(kind=kind, host_s=host_s, t_us=self._stream.sensor_us(host_s), details=details)
        if kind not in _IRIS_STATES or details.get("late_s", 0) > _LATE:
            _log.log(logging.WARNING if kind in ("warning", "fault", "gap") else logging.INFO, "%s: %s", kind, details)
        if "position" in details:
            self._commands.append(entry)
        if kind == "opening":
            schedule, focus = self._scheduler.schedule, self._rig.lens.info.axes.get("focus")
            commanded = CommandedOpening(entry.t_us, schedule, details["ramp_s"], focus.position if focus else None)
            self._openings.append((commanded, self._reader.total_bytes))
            sequencer, calibration = self._takes.sequencer, self._calibration_for(schedule)
            if calibration and sequencer and sequencer.covers(host_s):
                sequencer.recorder.keep_calibration(calibration)
        self._takes.note(entry)

    def _calibration_for(self, schedule: Schedule) -> DriftCalibration | None:
        now = DriftConditions.of(self._rig.camera.info, self._rig.lens.info, schedule.aperture, schedule.speed)
        return best_fit(self.calibrations, now)

    def _bytes_per_second(self) -> float:
        if len(openings := list(self._openings.copy())) < 2:
            return 0.0
        (first, before), (last, after) = openings[0], openings[-1]
        return (after - before) * 1e6 / max(last.t_us - first.t_us, 1)
