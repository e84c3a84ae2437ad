"""Fits A_E and v_A to the light, and τ to the motion, after each opening."""

from dataclasses import replace

import numpy as np

from capture_app.acquisition.commands import Send
from capture_app.acquisition.engine import CaptureEngine
from capture_app.acquisition.status import CaptureStatus, CommandedOpening
from capture_app.processing.keyframes.maker import Keyframe
from capture_app.schema.schedule import Schedule
from capture_app.schema.scores import OpeningScores
from capture_app.schema.settings import AdaptiveLimits
from capture_app.tuning.controller import ScheduleController

_ENOUGH_FIRED, _ALL_FIRED = 0.994, 0.999
_NEEDLESS = 0.4  # If every pixel has fired by this share of the ramp, the rest is only blind time.
_CALM_CYCLES = 2  # Things are made better at once, but leaner only after this many openings agree.
_EVENTS_PER_WINDOW = 12.0  # For each pixel. Errors build up with events, not with time.
_PERIOD_SLACK = 1.4


class AdaptiveController(ScheduleController):
    """Against hunting: wide dead bands, and it does not go back to what has failed until the light has changed."""

    def __init__(self, send: Send, limits: AdaptiveLimits) -> None:
        super().__init__(send)
        self.limits, self.message = limits, "Watching the openings."
        self._calm = 0
        self._saturating_load = np.inf
        self._activities: list[float] = []

    def _opened(self, commanded: CommandedOpening, keyframe: Keyframe | None, status: CaptureStatus) -> None:
        if commanded.schedule != status.wanted:  # A change is already on its way.
            return
        scores = keyframe.opening.scores if keyframe and keyframe.opening else None
        schedule, reason = self._for_light(commanded, scores)
        if scores and scores.activity and scores.fired > _ENOUGH_FIRED:
            self._activities = [*self._activities[-2:], scores.activity]
            periods = np.clip(_EVENTS_PER_WINDOW / np.array(self._activities), *self.limits.period) / schedule.period
            if len(periods) > 1 and (periods.min() > _PERIOD_SLACK or periods[-2:].max() < 1 / _PERIOD_SLACK):
                schedule = replace(schedule, period=round(float(np.mean(periods[-2:])) * schedule.period, 1))
                reason += f" The scene makes {scores.activity:.1f} events a pixel each second."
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
