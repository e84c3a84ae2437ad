"""The rig, for a script. Its engine runs in the script's own process, so the script needs no `__main__` guard."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from capture_app.acquisition.recorder import RecordedTake
from capture_app.acquisition.ring_buffer import RingBuffer
from capture_app.acquisition.startup import running_engine
from capture_app.analysis.keyframes.maker import Denoiser
from capture_app.api.library import ignore
from capture_app.api.live import LiveKeyframe, LivePictures
from capture_app.api.recording import Recording, StrPath, as_tags
from capture_app.api.running_take import RunningTake
from capture_app.calibration.run import calibrate
from capture_app.common.logs import start_logging
from capture_app.common.progress import Progress
from capture_app.core.controller_runner import ControllerRunner, sender
from capture_app.core.rig_options import RigOptions
from capture_app.core.warm_up import warm_up
from capture_app.reconstruction.frame import Frame
from capture_app.reconstruction.method import load_method
from capture_app.reconstruction.runtime.bundle import DEFAULT_MODEL
from capture_app.schema.labels import Labels
from capture_app.schema.schedule import Schedule
from capture_app.schema.settings import AdaptiveLimits, RigConfig, camera_key
from capture_app.storage.calibrations import drift_calibration_path
from capture_app.tuning.adaptive import AdaptiveController
from capture_app.tuning.autofocus import Autofocus
from capture_app.tuning.contact_sheet import contact_sheet
from capture_app.tuning.controller import ScheduleController
from capture_app.tuning.drift_measurement import DriftMeasurement
from capture_app.tuning.ranking import SweepSetting, Trial
from capture_app.tuning.sweep import Sweep
from drivers.cameras.base import CameraInfo, CameraSettings
from drivers.errors import DeviceError, UserError
from drivers.formats.roi import Roi
from drivers.lenses.base import LensInfo

Region = tuple[int, int, int, int]  # x, y, width and height.

_POLL = 0.02
_CAMERA_WAIT, _LENS_WAIT = 30, 120  # Seconds, far beyond the slowest device.
_NEAR = 0.002  # Of its travel: a motor may stop a step or two off.


@dataclass(frozen=True)
class Tuning:
    recommended: SweepSetting
    period: float | None  # τ. None if no hold could be scored.
    trials: list[Trial]
    contact_sheet: np.ndarray


def _given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


class Rig:
    """For one thread. What a script changes lasts until it disconnects: only calibrations are stored."""

    def __init__(self, choice: RigConfig, model: str) -> None:
        self._choice, self._model = choice, model
        self._schedule, self._cycling = Schedule(), False
        self._limits: AdaptiveLimits | None = None
        self._recorded: dict[Path, RecordedTake] = {}
        self._takes: list[RunningTake] = []
        self._connect()

    @property
    def camera(self) -> CameraInfo:
        return self._engine.status().camera

    @property
    def lens(self) -> LensInfo:
        return self._engine.status().lens

    @property
    def warnings(self) -> list[str]:
        """What the window's banner would show."""
        status = self._engine.status()
        return [*filter(None, [status.fault]), *status.warnings]

    @property
    def schedule(self) -> Schedule:
        """From the next opening on."""
        return self._engine.status().wanted

    def set_schedule(
        self,
        *,
        aperture: float | None = None,
        speed: float | None = None,
        period: float | None = None,
        dwell: float | None = None,
    ) -> None:
        """From the next opening on, in a take too."""
        changes = _given(aperture=aperture, speed=speed, period=period, dwell=dwell)
        self._check()
        self._engine.set_schedule(wanted := replace(self.schedule, **changes))
        self._schedule = replace(self._schedule, **changes).fitted(self.lens) if self._recording else wanted

    def set_cycling(self, cycling: bool = True) -> None:
        """Between takes. The iris rests until this, or live pictures, are asked for."""
        self._cycling = cycling
        self._check()
        self._engine.set_cycling(cycling)

    def set_adaptive(self, on: bool = True, **limits: tuple[float, float]) -> None:
        """The schedule follows the light and the motion, within limits of `aperture`, `speed` and `period`."""
        self._limits = AdaptiveLimits(**limits) if on else None
        self._adapt(self._limits)

    def set_camera(
        self,
        *,
        biases: Mapping[str, int] | None = None,
        trail_ms: int | None = None,
        roi: Region | Literal["full"] | None = None,
        trigger: bool | None = None,
    ) -> None:
        """Returns once the camera has them. A new `roi` or `trigger` reconnects, so those cannot change in a take."""
        self._check()
        old = (camera := self.camera).settings
        region = old.roi if roi is None else None if roi == "full" else Roi(*roi)
        new = replace(
            old, biases=old.biases | dict(biases or {}), roi=region, **_given(trail_ms=trail_ms, trigger=trigger)
        )
        camera.check(new)
        if (new.roi, new.trigger) != (old.roi, old.trigger):
            with self._disconnected("The region and the trigger input cannot change", new):
                return
        self._engine.configure_camera(new)
        self._wait(lambda: self.camera.settings == new, _CAMERA_WAIT, "The camera did not take the settings.")

    def move_lens(self, **positions: int) -> None:
        """Such as `focus=3000`; `lens.axes` has the ranges. Returns once the motors are there."""
        self._check_idle("The lens cannot move")
        for name, position in positions.items():
            self._engine.move_axis(name, position)

        def arrived() -> bool:
            axes = ((self.lens.axes[name], position) for name, position in positions.items())
            return all(
                axis.position is not None and abs(axis.position - position) <= _NEAR * (axis.highest - axis.lowest)
                for axis, position in axes
            )

        self._wait(arrived, _LENS_WAIT, "The lens did not get there.")

    def set_backlash(self, on: bool) -> None:
        self._check()
        self._engine.set_backlash(on)

    def live_frames(self, seconds: float | None = None) -> Iterator[Frame]:
        """Yields the newest live picture, up to 60 a second. A slow reader skips some, and holds nothing up."""
        return self._watch().frames(seconds)

    def live_keyframes(self, seconds: float | None = None) -> Iterator[LiveKeyframe]:
        """Yields each opening's picture and scores."""
        return self._watch().keyframes(seconds)

    def start(
        self,
        out: StrPath,
        cycles: int | None = None,
        *,
        until_good: bool = False,
        delay: float = 0,
        name: str = "",
        tags: Iterable[str] = (),
        notes: str = "",
        **schedule: float,
    ) -> RunningTake:
        """Begins a take in a new folder under `out`, and returns at once. Without `cycles`, it goes on until stopped.

        `aperture`, `speed`, `period` and `dwell` are for this take alone.
        """
        self._check_idle("Another take cannot start")
        if (cycles is None and until_good) or (cycles is not None and cycles < 1):
            raise UserError(f"A take needs at least one cycle, not {cycles}.")
        if not 0 <= delay < math.inf:
            raise UserError(f"The delay must be 0 seconds or more, not {delay}.")
        replace(self.schedule, **schedule).check(self.lens)
        engine, labels = self._engine, Labels(scene=name, tags=as_tags(tags), notes=notes)

        def begin() -> Path:
            engine.set_schedule(replace(self.schedule, **schedule))
            try:
                return engine.record(Path(out), cycles, labels, until_good)
            except BaseException:
                ended()
                raise

        def ended() -> None:
            if schedule:
                engine.set_schedule(self._schedule)

        take = RunningTake(engine, begin, ended, self._recorded, delay, cycles if until_good else None)
        self._takes = [*(earlier for earlier in self._takes if not earlier.done), take]
        return take

    def record(self, out: StrPath, cycles: int, **options: Any) -> Recording:
        """As `start`, and waits for the verdict."""
        return self.start(out, cycles, **options).wait()

    def tune(self, *, apply: bool = True, progress: Progress = ignore) -> Tuning:
        """Sweeps A_E and v_A on the still scene in view. In the last quarter it chooses τ, and things should move."""
        self._measure(sweep := Sweep(sender(self._engine)), progress, load_method(self._model).denoise)
        if not sweep.best:
            raise UserError(sweep.message)
        best = sweep.best.setting
        if apply:
            schedule = replace(self.schedule, aperture=best.aperture, speed=best.speed, dwell=best.dwell)
            schedule = replace(schedule, period=sweep.period or schedule.period)
            self.set_schedule(**vars(schedule.fitted(self.lens)))
            self.set_camera(biases={"bias_diff_on": best.bias_diff_on})
        return Tuning(best, sweep.period, sweep.trials, contact_sheet(sweep.trials, sweep.best))

    def autofocus(self, region: Region | None = None, *, progress: Progress = ignore) -> int:
        """Leaves the focus at the sharpest position, and returns that."""
        self._measure(search := Autofocus(sender(self._engine), Roi(*region) if region else None), progress)
        if search.position is None:
            raise UserError(search.message)
        return search.position

    def calibrate(self, what: Literal["iris", "hot-pixels", "drift"], *, progress: Progress = ignore) -> str:
        """Stores the result for the rig, puts it to use, and returns it in words."""
        if what in ("iris", "hot-pixels"):
            with self._disconnected("The rig cannot be calibrated"):
                return calibrate(what, self._choice, ignore)
        if what != "drift":
            raise UserError(f"Calibrate iris, hot-pixels or drift, not {what!r}.")
        self._measure(board := DriftMeasurement(sender(self._engine), self._engine.calibrations), progress)
        if not board.calibration:
            raise UserError(board.message)
        board.calibration.save(drift_calibration_path(self.camera, self.lens, board.calibration.conditions))
        with self._disconnected("The rig cannot be calibrated"):
            return board.message

    def close(self, at_once: bool = False) -> None:
        """Ends a take as `stop` does, waits for every verdict, and leaves the iris open and still."""
        try:
            for take in self._takes:
                take.stop(at_once)
            while self._recording and not at_once:
                time.sleep(_POLL)
        finally:
            self._disconnect()

    @property
    def _recording(self) -> bool:
        return any(take.recording for take in self._takes)

    def _connect(self) -> None:
        with ExitStack() as stack:
            self._ring = stack.enter_context(closing(RingBuffer()))
            self._engine = stack.enter_context(
                running_engine(
                    self._choice,
                    self._schedule,
                    self._ring,
                    adapt=True,
                    on_recorded=lambda take: self._recorded.update({take.folder: take}),
                )
            )
            self._open: ExitStack | None = stack.pop_all()
        self._live: LivePictures | None = None
        self._schedule = self.schedule
        self._engine.set_cycling(self._cycling)
        self._adapt(self._limits)

    def _disconnect(self) -> None:
        opened, self._open = self._open, None
        try:
            if opened:
                opened.close()
        finally:
            for take in self._takes:
                take.join()

    @contextmanager
    def _disconnected(self, refusal: str, settings: CameraSettings | None = None) -> Iterator[None]:
        """The rig comes back as the script had set it, except for the mask, which is stored with the hot pixels."""
        self._check_idle(refusal)
        camera, lens, choice, self._schedule = self.camera, self.lens, self._choice, self.schedule
        own = {camera_key(camera): replace(settings or camera.settings, masked=())}
        if lens.simulated and (focus := lens.axes["focus"].position) is not None:  # As a real one stays put.
            choice = replace(choice, simulation=replace(choice.simulation, focus=focus))
        self._choice = replace(choice, by_camera=choice.by_camera | own)
        self._disconnect()
        try:
            yield
        finally:
            self._connect()

    def _check(self) -> None:
        if not self._open:
            raise UserError("The rig is no longer connected.")
        if fault := self._engine.status().fault:
            raise DeviceError(fault)

    def _check_idle(self, refusal: str) -> None:
        self._check()
        if self._recording:
            raise UserError(f"{refusal} while a take is being recorded. Stop it, and wait for it.")

    def _wait(self, condition: Callable[[], bool], seconds: float, failure: str) -> None:
        end = time.monotonic() + seconds
        while not condition():
            self._check()
            if time.monotonic() > end:
                raise DeviceError(failure)
            time.sleep(_POLL)

    def _pictures(self) -> LivePictures:
        def in_use() -> None:
            self.set_cycling(self._cycling)  # Or the iris would rest after some minutes.

        self._check()
        if self._open and not self._live:
            self._live = self._open.enter_context(closing(LivePictures(self._engine, self._ring, self._model, in_use)))
        assert self._live is not None
        return self._live

    def _watch(self) -> LivePictures:
        pictures = self._pictures()
        self.set_cycling(True)
        return pictures

    def _adapt(self, limits: AdaptiveLimits | None) -> None:
        if limits or self._live:
            self._pictures().preview.controller = AdaptiveController(sender(self._engine), limits) if limits else None

    def _measure(self, controller: ScheduleController, progress: Progress, denoise: Denoiser | None = None) -> None:
        self._check_idle("The rig cannot be measured")
        self._adapt(None)
        found = self.camera.settings
        try:
            with closing(RingBuffer(self._ring.name)) as ring:
                ControllerRunner(self._engine, ring, controller, denoise).run(progress)
            self._wait(
                lambda: self.camera.settings == found, _CAMERA_WAIT, "The camera did not take its settings back."
            )
        finally:
            self._engine.set_cycling(self._cycling)
            self._adapt(self._limits)


@contextmanager
def connect(*, model: str = DEFAULT_MODEL, **options: Any) -> Iterator[Rig]:
    """Takes `record`'s rig options, such as `camera="sim"`, on top of the rig profile unless `profile=False`.

    On leaving, the iris is left open and still.
    """
    choice = RigOptions(**options).over_profile()
    load_method(model)
    start_logging()
    warm_up(ignore)
    rig = Rig(choice, model)
    try:
        yield rig
    except BaseException:
        rig.close(at_once=True)
        raise
    rig.close()
