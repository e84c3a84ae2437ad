"""Fits A_E and v_A to the light, and τ to the motion, after each opening."""

from dataclasses import dataclass, replace

import numpy as np

from capture_app.capture.commands import Send
from capture_app.capture.engine import Engine
from capture_app.capture.schedule import Schedule
from capture_app.capture.status import Commanded, Status
from capture_app.keyframes.maker import Keyframe
from capture_app.keyframes.scores import Scores
from capture_app.tuning.pilot import Pilot
from drivers.errors import UserError

_ENOUGH_FIRED, _ALL_FIRED = 0.994, 0.999
_NEEDLESS = 0.4  # If every pixel has fired by this share of the ramp, the rest is only blind time.
_CALM_CYCLES = 2  # Things are made better at once, but leaner only after this many openings agree.
_EVENTS_PER_WINDOW = 12.0  # For each pixel. Errors build up with events, not with time.
_PERIOD_SLACK = 1.4


class BadLimits(UserError, ValueError):
    """As a ValueError, it is reported as any other fault in a settings file is."""


@dataclass(frozen=True)
class Limits:
    aperture: tuple[float, float] = (0.15, 1.0)
    speed: tuple[float, float] = (0.2, 1.0)
    period: tuple[float, float] = (2.0, 8.0)

    def __post_init__(self) -> None:
        for name, (low, high) in vars(self).items():
            if not 0 < low <= high < np.inf:
                raise BadLimits(f"The adaptive {name} must go from a lower limit above 0 to a higher one.")

    def applied(self, schedule: Schedule) -> Schedule:
        kept = {name: float(np.clip(round(getattr(schedule, name), 3), *ends)) for name, ends in vars(self).items()}
        return replace(schedule, **kept)


class Adaptive(Pilot):
    """Against hunting: wide dead bands, and it does not go back to what has failed until the light has changed."""

    def __init__(self, send: Send, limits: Limits) -> None:
        super().__init__(send)
        self.limits, self.message = limits, "Watching the openings."
        self._calm = 0
        self._saturating_load = np.inf
        self._activities: list[float] = []

    def _opened(self, commanded: Commanded, keyframe: Keyframe | None, status: Status) -> None:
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
            self._send(Engine.set_schedule, schedule, self.message)

    def _for_light(self, commanded: Commanded, scores: Scores | None) -> tuple[Schedule, str]:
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
