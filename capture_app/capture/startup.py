"""Brings a rig up, ready to record, and down again."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager

from capture_app.capture.engine import IDLE_MINUTES, Engine
from capture_app.capture.rig import RigChoice, open_rig
from capture_app.capture.ring import Ring
from capture_app.capture.schedule import Schedule
from capture_app.keyframes.drift import rig_calibration
from capture_app.warm_up import warm_up


@contextmanager
def running_engine(
    choice: RigChoice,
    schedule: Schedule,
    announce: Callable[[str], None],
    ring: Ring | None = None,
    idle_minutes: float = IDLE_MINUTES,
    calibrated: bool = True,
) -> Iterator[Engine]:
    """With `calibrated`, applies the drift calibration that is stored for this rig."""
    sys.setswitchinterval(0.001)  # How long another thread can keep the lens's from its deadline.
    warm_up(announce)
    rig = open_rig(choice)
    with ExitStack() as devices:
        devices.callback(rig.camera.close)
        devices.callback(rig.lens.close)
        calibration = rig_calibration(rig.camera.info, rig.lens.info) if calibrated else None
        if calibration:
            calibration.level_offsets(rig.camera.info.size)  # Refuses one that no take could use.
        engine = Engine(rig, schedule, calibration, ring, idle_minutes)
        devices.pop_all()
    with closing(engine):
        engine.start()
        yield engine
