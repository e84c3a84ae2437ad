"""Searches the focus motor's travel for the sharpest keyframe."""

from contextlib import suppress
from datetime import datetime

import cv2
import numpy as np

from capture_app.acquisition.commands import Send
from capture_app.acquisition.engine import CaptureEngine
from capture_app.acquisition.status import CaptureStatus, CommandedOpening
from capture_app.analysis.keyframes.maker import Keyframe
from capture_app.analysis.keyframes.scores import edge_energy
from capture_app.schema.calibration import FocusResult
from capture_app.storage.calibrations import focus_path
from capture_app.tuning.controller import ScheduleController
from drivers.errors import UserError
from drivers.formats.roi import Roi

_POSITIONS = (9, 5, 5)  # In each pass. The first spans the travel, and each later one the best position's neighbours.
_OPENINGS = sum(_POSITIONS) + 2  # The last two approach the result, and confirm it.
_MIN_GAIN = 1.5  # Of the sharpest keyframe over the most blurred one.
_MIN_KEPT = 0.7  # Of the best sharpness, on coming back to its position.
_MAX_MISSES = 4
_HOLD = 2.0  # Each opening is asked for sooner. If its events are lost, this brings another.
_MIN_SIDE = 16
_FLOOR = 30
_NEAR = 0.002  # Of the travel: a motor may stop a step or two off.


def detail(log_intensity: np.ndarray) -> float:
    """Sums the edges' energy over several scales: the finest tells only near the focus, and the coarse ones afar."""
    # A floor well above the estimate's own scatter, so that a blank wall's noise has no peak.
    energy = _FLOOR * float(np.diff(log_intensity).var()) / log_intensity.size**0.5
    for weight in (1, 1 / 4, 1 / 16, 1 / 64):  # So that a smooth slope counts the same at each.
        energy += weight * edge_energy(log_intensity)
        if min(log_intensity.shape) < _MIN_SIDE:
            break
        log_intensity = cv2.resize(log_intensity, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return max(energy, 1e-9)


def _peak(positions: np.ndarray, energies: np.ndarray) -> int:
    """The reciprocal of the energy grows about with the square of the blur."""
    best = int(np.argmax(energies))
    middle = positions[best]
    if len(np.unique(positions)) < 3:
        return int(middle)
    curvature, slope, _ = np.polyfit(positions - middle, 1 / energies, 2, w=energies**2)
    return round(
        np.clip(middle - slope / (2 * curvature), positions.min(), positions.max()) if curvature > 0 else middle
    )


class Autofocus(ScheduleController):
    """When it is done there is a `position`, or else the focus is where it was and the `message` says why.

    `region` is in the picture's pixels.
    """

    def __init__(self, send: Send, region: Roi | None = None) -> None:
        super().__init__(send)
        self.position: int | None = None
        self.curve: list[tuple[int, float]] = []  # The positions so far, each with its `detail`.
        self._region = region
        self._found: CaptureStatus | None = None
        self._plan: list[int] = []
        self._passes = self._misses = 0

    def _begin(self, status: CaptureStatus) -> None:
        try:
            self._check(status)
        except UserError as error:
            self._give_up(str(error))
            return
        self._found, self._axis = status, status.lens.axes["focus"]
        self._send(CaptureEngine.set_schedule, status.wanted.with_hold(status.lens, _HOLD))
        self._send(CaptureEngine.set_cycling, True)
        self._scan(self._axis.lowest, self._axis.highest)
        self._try_next()

    def _check(self, status: CaptureStatus) -> None:
        if "focus" not in status.lens.axes:
            raise UserError("This lens has no focus motor. Turn its ring in the focus mode.")
        if self._region:
            self._region.check(roi.size if (roi := status.camera.settings.roi) else status.camera.size)

    def _scan(self, lowest: float, highest: float) -> None:
        """Always upwards, so that the gears' backlash is taken up the same way."""
        lowest, highest = max(lowest, self._axis.lowest), min(highest, self._axis.highest)
        positions, self._step = np.linspace(lowest, highest, _POSITIONS[self._passes], retstep=True)
        self._plan, self._passes = positions.round().astype(int).tolist(), self._passes + 1

    def _opened(self, commanded: CommandedOpening, keyframe: Keyframe | None, status: CaptureStatus) -> None:
        near = _NEAR * (self._axis.highest - self._axis.lowest) + 2
        arrived = commanded.focus is not None and abs(commanded.focus - self._plan[0]) <= near
        if not (keyframe and arrived):
            self._misses += 1
            if self._misses < _MAX_MISSES:
                return
            if arrived:
                self._give_up("No opening was seen. Check the cap, the light and the iris's calibration.")
            else:
                self._give_up(f"The focus motor did not reach {self._plan[0]}.")
            return
        picture = self._region.cut(keyframe.raw_log_intensity) if self._region else keyframe.raw_log_intensity
        self.curve.append((self._plan.pop(0), detail(picture)))
        self._misses = 0
        if not self._plan:
            self._end_pass()
        if self.done and keyframe.opening:
            self._store(keyframe.opening.scores.sharpness, status)
        if not self.done:
            self._try_next()

    def _end_pass(self) -> None:
        positions, energies = np.array(self.curve).T
        if energies.max() < _MIN_GAIN * energies.min():
            self._give_up("No position is clearly the sharpest. Choose a lit, still region with fine detail.")
        elif self._passes < len(_POSITIONS):
            best = positions[-_POSITIONS[self._passes - 1] :][energies[-_POSITIONS[self._passes - 1] :].argmax()]
            self._scan(best - self._step, best + self._step)
        elif self._passes == len(_POSITIONS):
            last = slice(-_POSITIONS[-1], None)
            self._plan, self._passes = (
                [int(positions[last][0]), _peak(positions[last], energies[last])],
                self._passes + 1,
            )
        elif energies[-1] < _MIN_KEPT * energies.max():
            self._give_up(
                "The sharpness did not repeat. Keep the camera still, and choose a region where nothing moves."
            )
        else:
            self.position = int(positions[-1])
            at_end = min(self.position - self._axis.lowest, self._axis.highest - self.position) < self._step / 2
            limit = " That is the end of its travel: the subject may be too near or too far." * bool(at_end)
            self.message = f"Focused at {self.position}.{limit}"
            self.finish()

    def _store(self, sharpness: float, status: CaptureStatus) -> None:
        """A search that found no peak shows that the earlier result was of another scene."""
        path, roi = focus_path(status.camera, status.lens), str(status.camera.settings.roi or "full")
        with suppress(OSError):  # The lens is focused all the same.
            if self.position is None:
                path.unlink()
            else:
                FocusResult(made=datetime.now().astimezone(), sharpness=sharpness, roi=roi, zoom=status.lens.zoom).save(
                    path
                )

    def _try_next(self) -> None:
        self.share, self.message = len(self.curve) / _OPENINGS, f"Trying the focus at {self._plan[0]}…"
        self._send(CaptureEngine.move_axis, "focus", self._plan[0])
        self._send(CaptureEngine.open_soon)

    def _give_up(self, message: str) -> None:
        self.message = message
        self.finish()

    def _end(self) -> None:
        if self._cancelled and self.position is None:
            self.message = "Cancelled."
        if self._found:
            if self.position is None and self._axis.position is not None:
                self._send(CaptureEngine.move_axis, "focus", self._axis.position)
            self._send(CaptureEngine.set_schedule, self._found.wanted)
