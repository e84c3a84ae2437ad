"""The steps of the guided set-up. None of them waits: the GUI thread polls the one that runs."""

from abc import ABC, abstractmethod
from dataclasses import replace
from enum import Enum
from pathlib import Path
from typing import ClassVar

import numpy as np

from capture_app.acquisition.engine import CaptureEngine
from capture_app.calibration.run import Measurement
from capture_app.core.capture_core import CaptureCore
from capture_app.core.doctor import Finding, examine
from capture_app.core.measurement_results import store_drift, use_setting
from capture_app.schema.labels import Labels
from capture_app.schema.settings import RigConfig, camera_key
from capture_app.tuning.autofocus import Autofocus
from capture_app.tuning.contact_sheet import contact_sheet, drift_picture
from capture_app.tuning.controller import ScheduleController
from capture_app.tuning.drift_measurement import DriftMeasurement
from capture_app.tuning.sweep import Sweep
from drivers.errors import UserError, explain
from drivers.formats.roi import Roi
from drivers.worker import Worker


class StepState(Enum):
    WAITING = "waiting"
    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"
    SKIPPED = "skipped"


class SetupStep(ABC):
    TITLE: ClassVar[str]
    GUIDANCE: ClassVar[str]

    def __init__(self, core: CaptureCore) -> None:
        self.state, self.message = StepState.WAITING, ""
        self.share: float | None = None  # How far it has come, if it can tell.
        self.picture: np.ndarray | None = None
        self._core = core

    @property
    def obstacle(self) -> str:
        """Why it cannot start now, if so."""
        link = self._core.link
        if self._core.replaying or not link:
            return "The window is not showing the rig. Go live first."
        if link.busy:
            return "Waiting for the take to end…"
        return link.fault or ("" if self._rig_ready else "Waiting for the rig…")

    def start(self) -> None:
        self.state, self.message, self.share, self.picture = StepState.RUNNING, "", None, None
        self._core.scheduling.set_focusing(False)
        self._start()

    def poll(self) -> None:
        if self.state is StepState.RUNNING:
            try:
                self._poll()
            except (UserError, OSError) as error:
                self._finish(False, explain(error))

    def skip(self) -> None:
        """Also stops it. A result that it has stays."""
        if self.state in (StepState.WAITING, StepState.RUNNING):
            self._leave()
            self.state, self.message = StepState.SKIPPED, "Skipped."

    @property
    def _rig_ready(self) -> bool:
        preview = self._core.preview
        return bool(self._core.scheduling.can_control and preview and preview.feed)

    def _check_rig(self) -> None:
        link, preview = self._core.link, self._core.preview
        if not link or self._core.replaying:
            raise UserError("The window left the rig.")
        if fault := link.fault or (preview.snapshot.message if preview and preview.failed else ""):
            raise UserError(fault)

    def _finish(self, good: bool, message: str) -> None:
        self._leave()
        self.state, self.message = StepState.DONE if good else StepState.FAILED, message

    @abstractmethod
    def _start(self) -> None: ...

    @abstractmethod
    def _poll(self) -> None: ...

    def _leave(self) -> None:  # noqa: B027
        pass


class Checks(SetupStep):
    TITLE = "Checks"
    GUIDANCE = "Plug the camera into a USB 3 port, and the lens into any other. This checks them and the computer."

    @property
    def obstacle(self) -> str:
        return "Waiting for the take to end…" if self._core.link and self._core.link.busy else ""

    def _start(self) -> None:
        if not self._core.link or self._core.link.fault or self._core.replaying:
            self._core.show_rig()
        self._findings: list[Finding] = []
        self._worker: Worker | None = None

    def _poll(self) -> None:
        link, findings = self._core.link, self._findings
        if self._worker is None:
            self.message = link.message if link else ""
            if link and (link.fault or link.status):
                self._examine(
                    link.fault, f"{link.status.camera.model}, {link.status.lens.model}" if link.status else ""
                )
            return
        finished = not self._worker.is_alive()
        self.message = "\n".join(
            f"✓ {one.check}: {one.detail}" if one.ok else f"✗ {one.check}: {one.detail}\n    {one.remedy}".rstrip()
            for one in list(findings)
        )
        if finished:
            self._finish(all(one.ok for one in findings), self.message)

    def _examine(self, fault: str | None, devices: str) -> None:
        """Devices that the app has open would look busy, and have proved that they work."""
        findings, folder, choice = self._findings, self._core.folder, self._core.choice

        def work() -> None:
            for finding in examine(folder, choice, devices=bool(fault)):
                findings.append(finding)

        findings.append(Finding("rig", "stopped", fault) if fault else Finding("rig", "ok", devices))
        self._worker = Worker(
            "checks", work, lambda error: findings.append(Finding("checks", "failed", explain(error)))
        )


class _DeviceCalibration(SetupStep):
    MEASUREMENT: ClassVar[Measurement]

    @property
    def obstacle(self) -> str:
        link = self._core.link  # It reconnects, so it can be repeated after its own failure.
        return "" if link and link.fault else super().obstacle

    def _start(self) -> None:
        self._core.show_rig(calibrate_first=self.MEASUREMENT)

    def _poll(self) -> None:
        if not (link := self._core.link) or self._core.replaying:
            raise UserError("The window left the rig.")
        self.message = link.message
        if fault := link.fault:
            self._core.show_rig()
            self._finish(False, fault)
        elif link.status:
            self._finish(bool(link.result), link.result or "The rig was reconnected before it was measured.")


class Iris(_DeviceCalibration):
    TITLE, MEASUREMENT = "Iris", "iris"
    GUIDANCE = "Take the cap off and aim at a lit, still scene. This finds where the iris closes, in under a minute."


class HotPixels(_DeviceCalibration):
    TITLE, MEASUREMENT = "Hot pixels", "hot-pixels"
    GUIDANCE = "The iris closes for a few seconds. Pixels that go on firing are masked from now on."


class _ControlledStep(SetupStep):
    _controller: ScheduleController | None = None

    def _start(self) -> None:
        self._controller = None

    def _poll(self) -> None:
        self._check_rig()
        if self._controller is None:
            self.message = "Waiting for the rig…"
            if self._rig_ready:
                self._controller = self._new_controller()
                self._core.scheduling.run_controller(self._controller)
            return
        done = self._controller.done  # Read first, because the controller's own thread sets it.
        self.share, self.message = self._controller.share, self._controller.message
        if done:
            self._finish(self._use_result(), self.message)

    def _leave(self) -> None:
        if self._controller:
            self._controller.cancel()

    @abstractmethod
    def _new_controller(self) -> ScheduleController: ...

    @abstractmethod
    def _use_result(self) -> bool:
        """Returns whether there is one."""


class Focus(_ControlledStep):
    TITLE = "Focus"
    GUIDANCE = "Aim at the scene and keep the camera still. Drag over the picture to focus on a part of it."
    region: Roi | None = None

    def _new_controller(self) -> ScheduleController:
        self._autofocus = Autofocus(self._core.send, self.region)
        return self._autofocus

    def _use_result(self) -> bool:
        return self._autofocus.position is not None


class Tuning(_ControlledStep):
    TITLE = "Tuning"
    GUIDANCE = "Keep the camera still. This tries settings of A_E, v_A and τ for a minute or two, and takes the best."

    def _new_controller(self) -> ScheduleController:
        self._sweep = Sweep(self._core.send, self._core.settings.limits.period)
        return self._sweep

    def _use_result(self) -> bool:
        if self._sweep.trials:
            self.picture = contact_sheet(self._sweep.trials, self._sweep.best)
        if best := self._sweep.best:
            use_setting(self._core, best.setting, self._sweep.period)
            self.message = f"Now using {best.setting}, τ {self._core.settings.schedule.period:g} s."
        return best is not None


class Drift(_ControlledStep):
    TITLE = "Drift"
    GUIDANCE = "Fill the view with an evenly lit white board, so near that it is out of focus. Keep it still for 10 s."
    _reconnect_to: RigConfig | None = None

    def _start(self) -> None:
        super()._start()
        choice, link = self._core.choice, self._core.link
        if link and link.status and link.status.camera.simulated:
            self._reconnect_to = choice
            self._core.show_rig(replace(choice, simulation=replace(choice.simulation, scene="white")))

    def _new_controller(self) -> ScheduleController:
        self._measurement = DriftMeasurement(self._core.send, self._core.link.calibrations if self._core.link else ())
        return self._measurement

    def _use_result(self) -> bool:
        if calibration := self._measurement.calibration:
            store_drift(self._core, calibration)
            self.picture, self.message = drift_picture(calibration)
            self._reconnect_to = self._reconnect_to or self._core.choice
        return calibration is not None

    def _leave(self) -> None:
        super()._leave()
        if self._reconnect_to:
            self._core.show_rig(self._reconnect_to)
            self._reconnect_to = None


class TrialTake(SetupStep):
    TITLE = "Test take"
    GUIDANCE = "Take the board away and aim at the scene. This records one cycle, and checks it."

    def _start(self) -> None:
        self._earlier = self._takes()
        self._core.send(CaptureEngine.record_or_stop, self._core.folder, 1, Labels(scene="Test"))

    def _takes(self) -> list[Path]:
        link = self._core.link
        return [take.folder for take in link.status.takes] if link and link.status else []

    def _poll(self) -> None:
        link = self._core.link
        if link and link.busy:
            self.message = "Recording…" if link.take else "Checking…"
            return
        takes = link.status.takes if link and link.status else []
        if takes and takes[-1].folder not in self._earlier and (verdict := takes[-1].verdict):
            self._finish(verdict.good, f"{verdict}\nIt is in the library, as {takes[-1].folder.name}.")
        else:
            self._check_rig()
            raise UserError(f"No take could be started in {self._core.folder}. Repeat the checks.")


STEPS: tuple[type[SetupStep], ...] = (Checks, Iris, HotPixels, Focus, Tuning, Drift, TrialTake)


def needs_setup(core: CaptureCore) -> bool:
    """Whether this is the first start with a rig. Once true for a camera, it is never so again."""
    if not (link := core.link) or core.replaying or link.busy:
        return False
    if status := link.status:
        new, key = not status.lens.travel.calibrated, camera_key(status.camera)
    else:  # It failed to open, which the checks can explain.
        new, key = bool(link.fault) and core.choice.camera != "sim" and not core.settings.guided, "unopened"
    if not new or key in core.settings.guided:
        return False
    core.settings.guided = [*core.settings.guided, key]
    return True
