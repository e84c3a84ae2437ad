"""Runs the rig: one thread reads the camera and another moves the lens, and neither waits for anything else."""

import threading
from collections import deque
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np

from capture_app import __version__
from capture_app.capture.cycler import Cycler
from capture_app.capture.recorder import Recorder
from capture_app.capture.rig import Rig
from capture_app.capture.ring import Ring
from capture_app.capture.schedule import Schedule
from capture_app.capture.shoot import Shoot
from capture_app.capture.status import RigInfo, Status, TakeStatus
from capture_app.capture.stream_clock import StreamClock
from capture_app.keyframes.drift import DriftCalibration
from capture_app.takes.journal import Entry
from capture_app.takes.take import Ending, Take
from drivers.errors import DeviceError, UserError

IDLE_MINUTES = 5.0

_LONGEST_SILENCE = 3.0  # The sensor sends time words even in the dark.
_TAKES_REPORTED = 8


class Engine:
    """Owns the rig from construction on. The iris rests until `set_cycling` or `record`.

    `close` finishes any take and leaves the iris open and still.
    """

    def __init__(
        self,
        rig: Rig,
        schedule: Schedule,
        calibration: DriftCalibration | None = None,
        ring: Ring | None = None,
        idle_minutes: float = IDLE_MINUTES,
    ) -> None:
        self.info = RigInfo(rig.camera.info, rig.lens.info, calibration)
        self._rig, self._clock, self._ring = rig, rig.clock, ring
        self._idle_limit = float("inf") if rig.lens.info.simulated else 60 * idle_minutes
        self._stream = StreamClock()
        self._spare_byte = b""
        self._bytes_read = 0
        self._heard = self._used = self._clock.now()
        self._paused = True
        self._fault: str | None = None
        self._unfiled: deque[Entry] = deque()  # On their way from any thread to the camera's.
        self._commands: deque[Entry] = deque(maxlen=200)
        self._shoot: Shoot | None = None
        self._shoots: list[Shoot] = []
        self._handover = threading.Lock()
        self._closing = threading.Event()
        self._threads: list[threading.Thread] = []
        self._cycler = Cycler(rig.lens, self._clock, schedule, self._note)

    def start(self) -> None:
        self._heard = self._clock.now()
        turns = {"camera": lambda: self._read_camera(0.05), "lens": lambda: self._clock.sleep(self._move_lens())}
        self._threads = [threading.Thread(target=self._loop, args=[turn], name=name) for name, turn in turns.items()]
        for thread in self._threads:
            thread.start()

    def step(self) -> None:
        """Instead of `start`, on a virtual clock: one turn of the lens and one of the camera."""
        try:
            self._read_camera(self._move_lens())
        except DeviceError as error:
            self._fail(str(error))

    def set_schedule(self, schedule: Schedule) -> None:
        self._cycler.change(schedule)
        self._used = self._clock.now()

    def set_cycling(self, cycling: bool) -> None:
        """A take keeps the iris cycling regardless."""
        self._paused, self._used = not cycling, self._clock.now()

    def record(self, parent: Path, cycles: int | None = None, notes: str = "") -> Path:
        if self._fault:
            raise DeviceError(self._fault)
        if self._shoot:
            raise UserError("A take is already being recorded. Stop it first.")
        take = Take(
            app_version=__version__,
            started=datetime.now().astimezone(),
            camera=self._rig.camera.info,
            lens=self._rig.lens.info,
            schedule=self._cycler.wanted,
            cycles_wanted=cycles,
            notes=notes,
        )
        shoot = Shoot(Recorder(parent, take, self.info.calibration))
        busy = [old for old in self._shoots[:-_TAKES_REPORTED] if not old.recorder.done]
        self._shoots = [*busy, *self._shoots[-_TAKES_REPORTED:], shoot]
        self._shoot = shoot
        if self._fault:  # It struck while the folder was being made.
            self._fail(self._fault)
        return shoot.recorder.folder

    def stop(self) -> None:
        """Ends the take with one more opening, so that its last window has both keyframes. Twice, ends it at once."""
        if shoot := self._shoot:
            if shoot.stopping and shoot.end_s is None:
                shoot.cut(Ending.STOPPED, self._clock.now())
            shoot.stopping = True

    def record_or_stop(self, parent: Path, cycles: int | None) -> None:
        """The Record key. Only the engine knows for sure whether a take is running."""
        if self._shoot:
            self.stop()
        else:
            self.record(parent, cycles)

    def status(self) -> Status:
        cycler = self._cycler
        backlog_us = max(self._stream.sensor_us(self._clock.now()) - self._stream.now_us, 0)
        takes = [self._describe(shoot) for shoot in self._shoots]
        commands = list(self._commands.copy())
        return Status(
            cycler.schedule, cycler.wanted, cycler.cycling, self._fault, backlog_us, self._bytes_read, commands, takes
        )

    def close(self) -> None:
        self._closing.set()
        for thread in self._threads:
            thread.join()
        self._end_take(Ending.STOPPED)
        try:
            self._rig.camera.close()
            self._cycler.park()
        except DeviceError as error:
            self._fault = self._fault or str(error)
        finally:
            self._rig.lens.close()
            self.join_takes()

    def join_takes(self) -> None:
        """Waits for the verdicts of the takes that have ended."""
        for shoot in self._shoots:
            if shoot is not self._shoot:
                shoot.recorder.join()

    def _read_camera(self, timeout: float) -> None:
        data = self._spare_byte + self._rig.camera.read(timeout)
        now = self._clock.now()
        words = np.frombuffer(data, "<u2", len(data) // 2)
        self._spare_byte = data[words.nbytes :]
        if not len(words):
            if now - self._heard > _LONGEST_SILENCE:
                raise DeviceError("The camera has stopped sending. Check its USB cable.")
            return
        self._heard = now
        self._bytes_read += words.nbytes
        self._stream.feed(words, now)
        self._record(words)
        if self._ring:
            self._ring.write(data[: words.nbytes], self._stream.now_us)

    def _move_lens(self) -> float:
        """Returns how long to wait before the next call."""
        now, shoot = self._clock.now(), self._shoot
        if shoot:
            self._used = now
        ready = self._stream.now_us >= 0 and not self._fault
        self._cycler.cycling = ready and (bool(shoot) or not (self._paused or now - self._used > self._idle_limit))
        if shoot and ready:
            shoot.steer(self._cycler, now)
        return self._cycler.tick()

    def _loop(self, turn: Callable[[], None]) -> None:
        try:
            while not self._closing.is_set():
                turn()
        except DeviceError as error:
            self._fail(str(error))
        except Exception as error:
            self._fail(f"Capture stopped on an internal error: {error!r}.")
            raise

    def _fail(self, message: str) -> None:
        self._fault = self._fault or message
        self._note("fault", self._clock.now(), {"message": message})
        self._end_take(Ending.FAILED)

    def _note(self, kind: str, host_s: float, details: dict[str, Any]) -> None:
        entry = Entry(kind=kind, host_s=host_s, t_us=self._stream.sensor_us(host_s), details=details)
        if "position" in details:
            self._commands.append(entry)
        if (shoot := self._shoot) and (shoot.start_s is not None or kind == "fault"):
            self._unfiled.append(entry)

    def _record(self, words: np.ndarray) -> None:
        with self._handover:
            if not (shoot := self._shoot):
                return
            if self._reached(shoot.start_s):
                shoot.recorder.write(words, self._stream.now_us)
            if shoot.recorder.started:
                self._file_entries(shoot)
        if shoot.recorder.failure or self._reached(shoot.end_s):
            self._end_take(shoot.ending)

    def _reached(self, host_s: float | None) -> bool:
        """Takes begin and end on the sensor's clock, so a backlog does not cut them short."""
        return host_s is not None and self._stream.now_us >= self._stream.sensor_us(host_s)

    def _file_entries(self, shoot: Shoot) -> None:
        while self._unfiled:
            shoot.recorder.note(self._unfiled.popleft())

    def _end_take(self, ending: Ending) -> None:
        with self._handover:
            shoot, self._shoot = self._shoot, None
            if shoot:
                self._file_entries(shoot)
                shoot.recorder.finish(ending)

    def _describe(self, shoot: Shoot) -> TakeStatus:
        recorder, take = shoot.recorder, shoot.recorder.take
        return TakeStatus(
            folder=recorder.folder,
            recording=shoot is self._shoot,
            stopping=shoot.stopping,
            cycles=max(shoot.openings - 1, 0),
            cycles_wanted=take.cycles_wanted,
            written_bytes=recorder.written_bytes,
            ending=take.ending,
            verdict=take.verdict if recorder.done else None,
        )
