"""Makes a drift calibration from the rig as it runs."""

from collections.abc import Sequence

from capture_app.acquisition.commands import Send
from capture_app.acquisition.engine import CaptureEngine
from capture_app.acquisition.status import CaptureStatus, CommandedOpening
from capture_app.analysis.keyframes.intensity import drift_offsets
from capture_app.analysis.keyframes.maker import Keyframe
from capture_app.calibration.drift import measure_drift
from capture_app.schema.drift import DriftCalibration, best_fit
from capture_app.schema.schedule import Schedule
from capture_app.tuning.controller import ScheduleController
from drivers.errors import UserError

_OPENINGS = 8


class DriftMeasurement(ScheduleController):
    """When it is done, there is a `calibration`, or the `message` says why not."""

    def __init__(self, send: Send, stored: Sequence[DriftCalibration] = ()) -> None:
        super().__init__(send)
        self.calibration: DriftCalibration | None = None
        self.message = "Waiting for an opening…"
        self._stored = stored
        self._found: Schedule | None = None
        self._seen: list[Keyframe | None] = []

    def _begin(self, status: CaptureStatus) -> None:
        if status.camera.settings.roi:
            self.message = "A drift calibration needs the whole sensor. Clear the region first."
            self.finish()
            return
        self._found = status.wanted
        self._send(CaptureEngine.set_schedule, status.wanted.with_hold(status.lens, 0.6))
        self._send(CaptureEngine.set_cycling, True)
        self._send(CaptureEngine.open_soon)

    def _opened(self, commanded: CommandedOpening, keyframe: Keyframe | None, status: CaptureStatus) -> None:
        self._seen.append(keyframe)
        self.share, self.message = len(self._seen) / _OPENINGS, f"Opening {len(self._seen)} of {_OPENINGS}…"
        if len(self._seen) < _OPENINGS:
            return
        conditions = status.conditions(commanded.schedule)
        in_force = best_fit(self._stored, conditions)
        drift = drift_offsets(in_force.delays(status.camera.size)) if in_force else 0.0
        try:
            self.calibration = measure_drift(filter(None, self._seen), conditions, drift)
            self.message = str(self.calibration)
        except UserError as error:
            self.message = str(error)
        self.finish()

    def _end(self) -> None:
        self._seen = []
        if self._found:
            self._send(CaptureEngine.set_schedule, self._found)
