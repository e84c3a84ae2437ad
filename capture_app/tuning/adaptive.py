"""Fits A_E and v_A to the light, and τ to the closure score, after each opening."""

from collections import deque
from dataclasses import replace

import numpy as np

from capture_app.acquisition.commands import Send
from capture_app.acquisition.engine import CaptureEngine
from capture_app.acquisition.status import CaptureStatus, CommandedOpening
from capture_app.analysis.keyframes.maker import Keyframe
from capture_app.schema.schedule import Schedule
from capture_app.schema.scores import OpeningScores
from capture_app.schema.settings import AdaptiveLimits
from capture_app.tuning.controller import ScheduleController
from capture_app.tuning.hold import affordable_hold

_ENOUGH_FIRED, _ALL_FIRED = 0.994, 0.999
_NEEDLESS = 0.4  # If every pixel has fired by this share of the ramp, the rest is only blind time.
_CALM_CYCLES = 2  # Things are made better at once, but leaner only after this many openings agree.
_PERIOD_SLACK = 1.4
_CUT_SHORT = 0.35  # Of the scheduled hold. One that the operator ended so soon says little of a whole one.


class AdaptiveController(ScheduleController):
    """Against hunting: wide dead bands, and it does not go back to what has failed until the light has changed."""

    NEEDS_CLOSURES, NEEDS_FULL_SIZE = True, False

    def __init__(self, send: Send, limits: AdaptiveLimits) -> None:
        super().__init__(send)
        self.limits, self.message = limits, "Watching the openings."
        self._calm = 0
        self._saturating_load = np.inf
        self._holds: deque[float] = deque(maxlen=3)  # Those that the latest cycles could afford.

    def _opened(self, commanded: CommandedOpening, keyframe: Keyframe | None, status: CaptureStatus) -> None:
        if commanded.schedule != status.wanted:  # A change is already on its way.
            return
        scores = keyframe.opening.scores if keyframe and keyframe.opening else None
        schedule, reason = self._for_light(commanded, scores)
        closure = self._closure_before(keyframe)
        if closure and closure.seconds > _CUT_SHORT * (schedule.period - 2 * commanded.ramp - schedule.dwell):
            self._holds.append(affordable_hold(closure))
            wanted = np.array([schedule.with_hold(status.lens, hold).period for hold in self._holds])
            periods = np.clip(wanted, *self.limits.period)
            ratios = wanted / schedule.period
            if len(ratios) > 1 and (ratios.min() > _PERIOD_SLACK or ratios[-2:].max() < 1 / _PERIOD_SLACK):
                schedule = replace(schedule, period=round(float(np.mean(periods[-2:])), 1))
                if schedule.period != commanded.schedule.period:
                    reason += f" A hold of {closure.seconds:.1f} s had a closure score of {closure.db:.1f} dB."
        schedule = self.limits.applied(schedule).fitted(status.lens)
        if schedule != commanded.schedule:
            self.message = reason.strip() or "Brought within the limits."
            self._send(CaptureEngine.set_schedule, schedule, self.message)

    def _for_light(self, commanded: CommandedOpening, scores: OpeningScores | None) -> tuple[Schedule, str]:
        old = commanded.schedule
        silent = 1 - scores.fired if scores else 1.0
        calm, self._calm = self._calm + 1, 0
        if scores and scores.saturated:
            self._saturating_load = scores.load
            return replace(old, speed=old.speed * 0.4), "The opening saturated the camera."
        if not scores or scores.fired < _ENOUGH_FIRED:
            reason = f"{silent:.1%} of the pixels stayed dark."
            if old.aperture < min(self.limits.aperture[1], 1):
                return replace(old, aperture=old.aperture * min(1.5 + 3 * silent**0.5, 4)), reason
            # Slow pixels get time to fire. For what is simply black, nothing helps.
            return replace(
                old, speed=old.speed * (0.6 if scores and scores.last_ms > 700 * commanded.ramp else 1)
            ), reason
        if calm < _CALM_CYCLES or scores.fired < _ALL_FIRED:
            self._calm = calm
            return old, ""
        if old.speed < min(self.limits.speed[1], 1) and scores.load < 0.4 * self._saturating_load:
            return replace(old, speed=old.speed * 1.5), "There is room for a faster opening."
        if scores.last_ms < 1000 * _NEEDLESS * commanded.ramp:
            return replace(old, aperture=old.aperture * 0.7), "Every pixel fires early."
        self._calm = calm
        return old, ""
