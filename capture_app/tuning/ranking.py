"""Estimates, without any true picture, how far each setting's keyframes are from the scene."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from capture_app.analysis.keyframes.intensity import sample
from capture_app.analysis.keyframes.maker import Keyframe
from capture_app.analysis.keyframes.scores import sharpness
from capture_app.reconstruction.frame import keyframe_picture
from capture_app.reconstruction.gap import first_events
from capture_app.schema.scores import MIN_FIRED, OpeningScores

# What each fault adds to a picture's mean square error. They were fitted on the simulator.
_NOISE, _DIMNESS, _BLUR, _GHOSTS, _SMEAR = 0.0144, 0.0077, 1.3e-5, 0.021, 0.1
_TIE_DB = 0.2  # Less than this turns on what happened to be in view, so the shorter blind time decides.


class SweepSetting(NamedTuple):
    aperture: float
    speed: float
    dwell: float
    bias_diff_on: int

    def __str__(self) -> str:
        extras = f", dwell {self.dwell:g} s" * bool(self.dwell) + f", ON {self.bias_diff_on:+}" * bool(
            self.bias_diff_on
        )
        return f"A_E {self.aperture:.3g}, v_A {self.speed:.3g}{extras}"


@dataclass(eq=False)
class Trial:
    setting: SweepSetting
    ramp: float
    missed: bool
    pictures: list[np.ndarray] = field(default_factory=list)
    scores: list[OpeningScores] = field(default_factory=list)
    movement: list[float] = field(default_factory=list)  # The mean square change since the first events.
    sharpness: float = 0.0
    error: float = np.inf  # The estimated mean square error, once ranked.

    @staticmethod
    def of(setting: SweepSetting, ramp: float, keyframes: Sequence[Keyframe | None]) -> Trial:
        trial = Trial(setting, ramp, missed=not all(keyframes))
        for keyframe in keyframes:
            if keyframe and keyframe.opening:
                trial.pictures.append(keyframe_picture(keyframe))
                trial.scores.append(keyframe.opening.scores)
                trial.movement.append(float(np.mean(((first_events(keyframe) - 1.0 * trial.pictures[-1]) / 255) ** 2)))
        trial.sharpness = sum(sharpness(picture / np.float32(255)) for picture in trial.pictures) / len(keyframes)
        return trial

    @property
    def saturated(self) -> bool:
        return any(scores.saturated for scores in self.scores)

    @property
    def fired(self) -> float:
        return 0.0 if self.missed else min(scores.fired for scores in self.scores)

    @property
    def outcome(self) -> str:
        if self.missed:
            return "no opening seen"
        return f"about {self.psnr:.1f} dB, {self.fired:.1%} fired" + ", SATURATED" * self.saturated

    @property
    def psnr(self) -> float | None:
        return None if self.missed else float(-10 * np.log10(self.error + 1e-9))


def rank(trials: Sequence[Trial]) -> Trial | None:
    """Sets each trial's `error`, and returns the best unsaturated one, if possible one that a verdict would pass."""
    if not (seen := [trial for trial in trials if not trial.missed]):
        return None
    max_fired = max(trial.fired for trial in seen)
    full = [trial for trial in seen if trial.fired > max_fired - 0.01]
    sharpest = max(float(np.quantile([trial.sharpness for trial in full], 0.8)), 1e-6)
    # How much moves differs from one opening to the next, so every trial is charged at the sweep's usual pace.
    pace = float(np.median([movement / trial.ramp**0.5 for trial in full for movement in trial.movement]))
    greys = np.sort(sample(max(seen, key=lambda trial: trial.fired).pictures[0])) / 255
    for trial in seen:
        flattened = greys[: int((1 - trial.fired) * len(greys)) + 1]  # What is black anyway loses little by silence.
        trial.error = (
            _NOISE * float(np.mean([scores.noise for scores in trial.scores])) ** 2
            + _DIMNESS * float(np.mean([2 ** -(scores.darkness or 0) for scores in trial.scores]))  # Few events.
            + (1 - trial.fired) * float(flattened.var())
            + _BLUR * max(sharpest - trial.sharpness, 0) ** 2
            + pace * (_GHOSTS + _SMEAR * trial.ramp)
        )
    unsaturated = [trial for trial in seen if not trial.saturated]
    usable = [trial for trial in unsaturated if trial.fired >= MIN_FIRED] or unsaturated
    least = min((trial.error for trial in usable), default=0.0)
    tied = (trial for trial in usable if trial.error <= least * 10 ** (_TIE_DB / 10))
    return min(tied, key=lambda trial: (trial.ramp, trial.error), default=None)
