"""Tries settings in turn, and then holds of several lengths with the best."""

from dataclasses import replace

from capture_app.acquisition.commands import Send
from capture_app.acquisition.engine import CaptureEngine
from capture_app.acquisition.status import CaptureStatus, CommandedOpening
from capture_app.analysis.keyframes.maker import Keyframe
from capture_app.schema.schedule import MIN_HOLD, Schedule
from capture_app.schema.settings import AdaptiveLimits
from capture_app.tuning.controller import ScheduleController
from capture_app.tuning.hold import HoldSearch
from capture_app.tuning.ranking import SweepSetting, Trial, rank

APERTURES = (1 / 16, 1 / 8, 1 / 4, 1 / 2, 1.0)
SPEEDS = (1.0, 1 / 2, 1 / 4)

_MAX_RAMP = 1.1
_HOLD = 0.5
_OPENINGS = 3  # The first follows a closing of the setting before, and does not count.
_RAISED_BIASES, _DWELLS = (25, 50), (0.0, 0.1)
_SETTINGS_SHARE = 0.75  # Of the time.


class Sweep(ScheduleController):
    """Leaves the rig as it found it."""

    NEEDS_CLOSURES = True

    def __init__(self, send: Send, periods: tuple[float, float] = AdaptiveLimits.period) -> None:
        """The τ that it recommends lies within `periods`."""
        super().__init__(send)
        self.period: float | None = None  # None if no hold could be scored.
        self.holds: HoldSearch | None = None
        self._periods, self._tried = periods, Schedule()
        self.trials: list[Trial] = []
        self.best: Trial | None = None
        self._plan: list[SweepSetting] = []
        self._keyframes_seen: list[Keyframe | None] = []
        self._extended = False
        self._found: CaptureStatus | None = None

    def _begin(self, status: CaptureStatus) -> None:
        self._found, bias = status, status.camera.settings.biases.get("bias_diff_on", 0)
        wanted = (Schedule(a, v, dwell=status.wanted.dwell).fitted(status.lens) for v in SPEEDS for a in APERTURES)
        quick = (one for one in wanted if one.ramp(status.lens) <= _MAX_RAMP or one.speed == SPEEDS[0])
        self._plan = list(dict.fromkeys(SweepSetting(one.aperture, one.speed, one.dwell, bias) for one in quick))
        self._send(CaptureEngine.set_cycling, True)
        self._try_next(status)

    def _opened(self, commanded: CommandedOpening, keyframe: Keyframe | None, status: CaptureStatus) -> None:
        if commanded.schedule != self._tried:
            return
        self._keyframes_seen.append(keyframe)
        if self.best and self.holds:
            if len(self._keyframes_seen) == 2:
                self.holds.add(self._closure_before(keyframe))
                self._try_next_hold(self.best.setting, self.holds, status)
        elif len(self._keyframes_seen) == _OPENINGS:
            self._end_trial(commanded, status)

    def _end_trial(self, commanded: CommandedOpening, status: CaptureStatus) -> None:
        self.trials.append(Trial.of(self._plan[len(self.trials)], commanded.ramp, self._keyframes_seen[1:]))
        if len(self.trials) == len(self._plan) and not self._extended:
            self._extend(status)
        if len(self.trials) < len(self._plan):
            self._try_next(status)
        elif best := rank(self.trials):
            blind = self._schedule(best.setting, status, 0).period
            self.best, self.holds = best, HoldSearch(*(max(period - blind, 2 * MIN_HOLD) for period in self._periods))
            self._try_next_hold(best.setting, self.holds, status)
        else:
            self.finish()

    def _extend(self, status: CaptureStatus) -> None:
        """What saturated gets another chance with fewer events."""
        self._extended = True
        rank(self.trials)
        if saturated := [trial for trial in self.trials if trial.saturated]:
            base = min(saturated, key=lambda trial: trial.error).setting
            highest = status.camera.bias_ranges["bias_diff_on"][1]
            more = (
                base._replace(bias_diff_on=min(base.bias_diff_on + step, highest), dwell=dwell)
                for step in _RAISED_BIASES
                for dwell in _DWELLS
            )
            self._plan = list(dict.fromkeys([*self._plan, *more]))

    def _try_next(self, status: CaptureStatus) -> None:
        setting = self._plan[len(self.trials)]
        self.share = _SETTINGS_SHARE * len(self.trials) / len(self._plan)
        self.message = f"Trying {len(self.trials) + 1} of {len(self._plan)}: {setting}"
        self._try(setting, _HOLD, status)

    def _try_next_hold(self, setting: SweepSetting, holds: HoldSearch, status: CaptureStatus) -> None:
        self.share = _SETTINGS_SHARE + (1 - _SETTINGS_SHARE) * holds.share
        if holds.share < 1:
            self.message = f"Choosing τ with a hold of {holds.next_hold:.1f} s. Let things move as they will in a take."
            self._try(setting, holds.next_hold, status)
            return
        if hold := holds.best_hold:
            self.period = self._schedule(setting, status, hold).period
        self.finish()

    def _try(self, setting: SweepSetting, hold: float, status: CaptureStatus) -> None:
        self._tried, self._keyframes_seen, settings = self._schedule(setting, status, hold), [], status.camera.settings
        self._send(
            CaptureEngine.configure_camera,
            replace(settings, biases=settings.biases | {"bias_diff_on": setting.bias_diff_on}),
        )
        self._send(CaptureEngine.set_schedule, self._tried)
        self._send(CaptureEngine.open_soon)

    @staticmethod
    def _schedule(setting: SweepSetting, status: CaptureStatus, hold: float) -> Schedule:
        return Schedule(setting.aperture, setting.speed, dwell=setting.dwell).with_hold(status.lens, hold)

    def _end(self) -> None:
        if self._found:
            self._send(CaptureEngine.configure_camera, self._found.camera.settings)
            self._send(CaptureEngine.set_schedule, self._found.wanted)
        unusable = "No setting gave a usable opening. Check the cap, the light and the iris's calibration."
        if self.best:
            self.message = f"Recommended: {self.best.setting}" + (f", τ {self.period:g} s" if self.period else "")
        else:
            self.message = "Cancelled." if self._cancelled else unusable
