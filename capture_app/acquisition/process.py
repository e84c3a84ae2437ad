"""The capture engine in a process of its own, where no preview can hold it up.

It only ever answers requests, so a window that freezes fills no queue, and one that dies leaves it to finish the take.
"""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import Any

from capture_app.acquisition.commands import Arguments, Command, Reply
from capture_app.acquisition.engine import CaptureEngine
from capture_app.acquisition.recorder import RecordedTake
from capture_app.acquisition.rig import attached_or_simulated
from capture_app.acquisition.ring_buffer import RingBuffer
from capture_app.acquisition.startup import running_engine
from capture_app.acquisition.status import CaptureStatus
from capture_app.common.child_process import Connection, start_child
from capture_app.common.terminal import handle_signals
from capture_app.schema.drift import DriftCalibration
from capture_app.schema.schedule import Schedule
from capture_app.schema.settings import RigConfig
from drivers.errors import DeviceError, UserError, explain

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class CaptureConfig:
    choice: RigConfig
    schedule: Schedule
    idle_minutes: float
    calibrate_first: Callable[[RigConfig, Callable[[str], None]], str] | None = None  # Returns its result in words.


@dataclass(frozen=True)
class CaptureReady:
    status: CaptureStatus
    calibrations: Sequence[DriftCalibration]
    result: str  # Of the calibration that was asked for.


def _serve(pipe: Connection, launch: CaptureConfig, ring_name: str, recorded: Connection) -> None:
    def hand_over(take: RecordedTake) -> None:
        with handing_over, suppress(ConnectionError):  # Then it is judged when it is next opened.
            recorded.send(take)

    terminated, handing_over = threading.Event(), threading.Lock()
    handle_signals(lambda *_: terminated.set(), "SIGTERM")
    with suppress(ConnectionError), pipe, closing(RingBuffer(ring_name)) as ring:
        try:
            choice, result = attached_or_simulated(launch.choice), ""
            if launch.calibrate_first:
                result = launch.calibrate_first(choice, pipe.send)
            with running_engine(
                choice, launch.schedule, ring, launch.idle_minutes, adapt=True, on_recorded=hand_over
            ) as engine:
                pipe.send(CaptureReady(engine.status(), engine.calibrations, result))
                with suppress(EOFError, ConnectionError):
                    while not terminated.is_set():
                        if pipe.poll(0.1):
                            pipe.send(_answer(engine, *pipe.recv()))
                _finish_take(engine, hurry=terminated.is_set())
        except Exception as error:
            pipe.send(_reported(error))


def _answer(
    engine: CaptureEngine, command: Callable[..., object], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    if command is not CaptureEngine.status:
        _log.info("Command: %s %s", command.__name__, [*args, *kwargs.items()])
    try:
        return command(engine, *args, **kwargs)
    except Exception as error:  # A take that is being recorded goes on.
        return _reported(error)


def _reported(error: Exception) -> UserError:
    _log.error("The capture process reports an error", exc_info=error)
    return error if isinstance(error, UserError) else UserError(explain(error))


def _finish_take(engine: CaptureEngine, hurry: bool) -> None:
    """A take with a set number of cycles gets them all, even if its window has crashed."""
    while recording := [take for take in engine.status().takes if take.recording]:
        if not recording[0].stopping and (hurry or not recording[0].cycles_wanted):
            engine.stop()
        time.sleep(0.05)


class CaptureProcess:
    """For one thread. Construction returns once the rig is running. Each closed take is sent to `recorded`."""

    def __init__(
        self, launch: CaptureConfig, ring: RingBuffer, announce: Callable[[str], None], recorded: Connection
    ) -> None:
        self._pipe, self._process = start_child("capture", _serve, launch, ring.name, recorded)
        try:
            while isinstance(message := self._receive(), str):
                announce(message)
        except BaseException:
            self.close()
            raise
        self.ready: CaptureReady = message

    def call(self, command: Command[Arguments, Reply], /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Reply:
        with suppress(ConnectionError):  # Receiving says why.
            self._pipe.send((command, args, kwargs))
        return self._receive()

    def close(self) -> None:
        """Waits until any take is finished and the iris is parked."""
        self._pipe.close()
        self._process.join()

    def _receive(self) -> Any:
        try:
            message = self._pipe.recv()
        except (EOFError, ConnectionError):
            self._process.join(1)
            _log.error("The capture process ended with status %s", self._process.exitcode)
            raise DeviceError("The capture process has ended. Reconnect to start it again.") from None
        if isinstance(message, UserError):
            raise message
        return message
