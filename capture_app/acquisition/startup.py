"""Brings a rig up, ready to record, and down again."""

import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager

import numpy as np

from capture_app.acquisition.engine import CaptureEngine
from capture_app.acquisition.recorder import OnRecorded
from capture_app.acquisition.rig import open_rig
from capture_app.acquisition.ring_buffer import RingBuffer
from capture_app.acquisition.stream_clock import StreamClock
from capture_app.common.priority import capture_priority
from capture_app.schema.schedule import Schedule
from capture_app.schema.settings import IDLE_MINUTES, RigConfig
from capture_app.storage.calibrations import drift_calibrations


@contextmanager
def running_engine(
    choice: RigConfig,
    schedule: Schedule,
    ring: RingBuffer | None = None,
    idle_minutes: float = IDLE_MINUTES,
    calibrated: bool = True,
    adapt: bool = False,
    on_recorded: OnRecorded = lambda _: None,
) -> Iterator[CaptureEngine]:
    """With `calibrated`, applies this rig's drift calibrations. With `adapt`, fits the schedule to the lens."""
    sys.setswitchinterval(0.001)  # How long another thread can keep the lens's from its deadline.
    StreamClock().feed(np.zeros(1, "<u2"), 0)  # Compiles the decoder before the camera runs.
    with capture_priority(), open_rig(choice) as rig:
        calibrations = drift_calibrations(rig.camera.info, rig.lens.info) if calibrated else []
        for calibration in calibrations:
            calibration.delays(rig.camera.info.size)  # Refuses one that no take could use.
        schedule = schedule.fitted(rig.lens.info) if adapt else schedule
        with closing(
            CaptureEngine(rig, schedule, calibrations, ring, idle_minutes, choice.hottest_lens, on_recorded)
        ) as engine:
            engine.checks_focus = calibrated
            engine.start()
            yield engine
