"""An EVK4 through Metavision (OpenEB 4.6 or 5), whose bindings run in a child process."""

import json
import logging
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from queue import Empty, Queue
from subprocess import PIPE
from typing import Any

from pydantic import TypeAdapter

from drivers.cameras import metavision_child
from drivers.cameras.backends import DriverStatus, backend_name
from drivers.cameras.base import CameraInfo, CameraSettings, NoCamera, NoDriver
from drivers.cameras.metavision_child import DATA, FRAME, MESSAGE
from drivers.cameras.metavision_search import PYTHON_VARIABLE, find_metavision
from drivers.errors import DeviceError, explain
from drivers.worker import Worker

_QUEUED_FRAMES = 2048  # When it is full the child waits, and the backlog stays in Metavision's own queue.
_OPEN_TIMEOUT = 30.0
_STOP_TIMEOUT = 25.0
_MEMORY_FOLDER = Path("/dev/shm")
_NOT_FOUND = "No Python with Metavision's bindings was found."
_REMEDY = f"Set {PYTHON_VARIABLE} to the Python that Metavision's bindings were built for"
_ENDED = {"error": "The Metavision process ended unexpectedly. Reconnect the camera."}
# With a hidden console of its own it gets no Ctrl-C, and outlives ours: the parent decides when the take is over.
_WINDOWS_FLAGS = 0
if sys.platform == "win32":
    _WINDOWS_FLAGS = subprocess.CREATE_NO_WINDOW | subprocess.ABOVE_NORMAL_PRIORITY_CLASS
_log = logging.getLogger(__name__)


def driver_status() -> DriverStatus:
    python, passed_over = find_metavision()
    if python:
        return DriverStatus(True, " ".join([f"Metavision, under {python}.", *passed_over]))
    configured = bool(os.environ.get(PYTHON_VARIABLE))
    remedy = f"{_REMEDY}{', or unset it' * configured}."
    return DriverStatus(False, " ".join(passed_over) or _NOT_FOUND, remedy, bool(passed_over), configured)


def open_camera(serial: str | None, settings: CameraSettings) -> "MetavisionCamera":
    python, passed_over = find_metavision()
    if not python:
        raise NoDriver(f"{passed_over[0] if passed_over else _NOT_FOUND} {_REMEDY}.")
    return MetavisionCamera(python, serial, settings)


def _environment() -> dict[str, str]:
    # A capped buffer pool loses data without telling.
    return {name: value for name, value in os.environ.items() if "BUFFER_POOL_BYTE_SIZE" not in name}


class MetavisionCamera:
    overflows = 0  # Metavision queues without limit.

    def __init__(self, python: str, serial: str | None, settings: CameraSettings) -> None:
        self.temperature: float | None = None
        self._frames: Queue[bytes | dict[str, Any]] = Queue(_QUEUED_FRAMES)
        self._failure: DeviceError | None = None
        self._spool = tempfile.mkdtemp(prefix="ae2vid-spool-", dir=_MEMORY_FOLDER if _MEMORY_FOLDER.is_dir() else None)
        command = [python, metavision_child.__file__, self._spool, serial or ""]
        try:
            self._child = subprocess.Popen(
                command, stdin=PIPE, stdout=PIPE, stderr=PIPE, env=_environment(), creationflags=_WINDOWS_FLAGS
            )
        except OSError as error:
            shutil.rmtree(self._spool)
            raise DeviceError(f"Cannot run {python}: {error.strerror}. Check {PYTHON_VARIABLE}.") from None
        Worker("metavision log", self._log_messages, lambda _: None, daemon=True)
        self._listener = Worker("metavision", self._listen, self._end_frames)
        try:
            self._await_info()
            self.configure(settings)
            self._await_info()
        except BaseException:
            self.close()
            raise

    def configure(self, settings: CameraSettings) -> None:
        self.info.check(settings)
        assert self._child.stdin is not None
        with suppress(OSError, ValueError):  # Reading says what became of the child.
            self._child.stdin.write(json.dumps(asdict(settings)).encode() + b"\n")
            self._child.stdin.flush()

    def read(self, timeout: float) -> bytes:
        if self._failure:
            raise self._failure
        try:
            frame = self._frames.get(timeout=timeout)
        except Empty:
            return b""
        if isinstance(frame, bytes):
            return frame
        self._heed(frame)
        return b""

    def finish(self) -> bytes:
        assert self._child.stdin is not None
        with suppress(OSError):
            self._child.stdin.close()
        rest = []
        while self._listener.is_alive() or not self._frames.empty():
            try:
                frame = self._frames.get(timeout=_STOP_TIMEOUT)
            except Empty:
                self._child.kill()  # Some of the bindings' calls wait for ever.
                continue
            if frame is _ENDED:
                self._listener.join()
            rest += [frame] if isinstance(frame, bytes) else []
        return b"".join(rest)

    def close(self) -> None:
        self.finish()
        self._failure = self._failure or DeviceError("The camera is closed.")
        with suppress(subprocess.TimeoutExpired):
            self._child.wait(5)
        self._child.kill()
        self._child.wait()
        shutil.rmtree(self._spool, ignore_errors=True)

    def _await_info(self) -> None:
        try:
            message = self._frames.get(timeout=_OPEN_TIMEOUT)
        except Empty:
            self._child.kill()
            raise DeviceError("Metavision did not open the camera in time. Unplug it and plug it in again.") from None
        assert isinstance(message, dict)
        self._heed(message)

    def _heed(self, message: dict[str, Any]) -> None:
        if "info" in message:
            self.info: CameraInfo = TypeAdapter(CameraInfo).validate_python(
                {"backend": backend_name(__name__), **message["info"]}
            )
        elif "temperature" in message:
            self.temperature = message["temperature"]
        elif others := message.get("absent"):
            serials = ", ".join(name.split(":")[-1] for name in others)
            raise DeviceError(f"Metavision found no camera with that serial. It found {serials}.")
        elif "absent" in message:
            raise NoCamera("Metavision found no camera that it could open. Run `ae2vid-capture doctor` to see why.")
        else:
            self._failure = DeviceError(message["error"])
            raise self._failure

    def _listen(self) -> None:
        assert self._child.stdout is not None
        with self._child.stdout as frames:
            while len(head := frames.read(FRAME.size)) == FRAME.size:
                kind, length = FRAME.unpack(head)
                if kind not in (DATA, MESSAGE) or len(payload := frames.read(length)) < length:
                    break
                self._frames.put(payload if kind == DATA else json.loads(payload))
        self._end_frames()

    def _log_messages(self) -> None:
        """Why a camera did not open is told only there."""
        assert self._child.stderr is not None
        with self._child.stderr as lines:
            for line in lines:
                _log.info("Metavision: %s", line.decode(errors="replace").rstrip())

    def _end_frames(self, error: BaseException | None = None) -> None:
        if error:
            self._frames.put({"error": explain(error)})
        self._frames.put(_ENDED)
