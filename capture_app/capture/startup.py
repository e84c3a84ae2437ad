"""Brings a rig up, ready to record, and down again."""

import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager

import numpy as np

from capture_app.calibration.drift import rig_calibration
from capture_app.capture.engine import IDLE_MINUTES, Engine
from capture_app.capture.recorder import OnRecorded
from capture_app.capture.rig import RigChoice, open_rig
from capture_app.capture.ring import Ring
from capture_app.capture.schedule import Schedule
from capture_app.capture.stream_clock import StreamClock


@contextmanager
def running_engine(
    choice: RigChoice,
    schedule: Schedule,
    ring: Ring | None = None,
    idle_minutes: float = IDLE_MINUTES,
    calibrated: bool = True,
    adapt: bool = False,
    on_recorded: OnRecorded = lambda _: None,
) -> Iterator[Engine]:
    """With `calibrated`, applies this rig's drift calibration. With `adapt`, fits the schedule to the lens."""
    sys.setswitchinterval(0.001)  # How long another thread can keep the lens's from its deadline.
    StreamClock().feed(np.zeros(1, "<u2"), 0)  # Compiles the decoder before the camera runs.
    with open_rig(choice) as rig:
        calibration = rig_calibration(rig.camera.info, rig.lens.info) if calibrated else None
        if calibration:
            calibration.level_offsets(rig.camera.info.size)  # Refuses one that no take could use.
        schedule = schedule.fitted(rig.lens.info) if adapt else schedule
        with closing(
            Engine(rig, schedule, calibration, ring, idle_minutes, choice.hottest_lens, on_recorded)
        ) as engine:
            engine.start()
            yield engine
