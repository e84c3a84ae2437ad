"""Makes keyframes, carrying the tone curve and the thresholds from each to the next."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from capture_app.keyframes import thresholds
from capture_app.keyframes.evidence import gather
from capture_app.keyframes.levels import sample
from capture_app.keyframes.saturation import saturated
from capture_app.keyframes.tally import OpeningTally, Tally
from capture_app.keyframes.thresholds import Thresholds
from capture_app.keyframes.tone import Tone, match_levels

Denoiser = Callable[[np.ndarray], np.ndarray]  # From the evidence's PLANES to its RESULTS.

_TONE_DRIFT = 0.1  # How far each cycle moves the curve towards the best one for the present scene.


@dataclass(frozen=True)
class Keyframe:
    t_us: int
    levels: np.ndarray
    anchor: np.ndarray  # The levels that later events count from.
    blind_since_us: int  # When motion events last counted.
    levels_before: np.ndarray  # The scene at that time.
    tone: Tone
    thresholds: Thresholds
    raw_levels: np.ndarray  # Before denoising.
    fired: float = 1.0  # The share of pixels that fired in the opening.
    saturated: bool = False


def undenoised(planes: np.ndarray) -> np.ndarray:
    return planes[[0, 0, 0]]


class KeyframeMaker:
    def __init__(self, denoise: Denoiser = undenoised, drift: np.ndarray | None = None) -> None:
        self._denoise, self._drift = denoise, drift
        self._previous: Keyframe | None = None
        self._correction = np.ones(2)  # What motion has taught about the thresholds that openings suggest.

    def make(self, motion: Tally, blind_since_us: int, closing: Tally, opening: OpeningTally, t_us: int) -> Keyframe:
        """`motion` counts the events since the previous keyframe."""
        evidence = gather(closing, opening, t_us, self._drift)
        levels, anchor, before = self._denoise(evidence.planes)
        tone = Tone.fit(sample(levels))
        steps = Thresholds(*(self._correction * evidence.thresholds).tolist())
        if previous := self._previous:
            still = sample(motion.counts).sum(axis=0) <= 2
            same = still if still.mean() > 0.15 else slice(None)
            old, new = sample(previous.levels)[same], sample(before)[same]
            carried = previous.tone.carried_over(old, new)
            misfit = float(np.abs(carried(sample(levels)) - tone(sample(levels))).mean())
            tone = carried.blended(tone, min(max(_TONE_DRIFT, 3 * misfit - 0.3), 1.0))
            steps = thresholds.from_motion(before - match_levels(previous.anchor, old, new), motion.counts, steps)
            self._correction = np.divide(steps, evidence.thresholds)
        self._previous = Keyframe(
            t_us=t_us,
            levels=levels,
            anchor=anchor,
            blind_since_us=blind_since_us,
            levels_before=before,
            tone=tone,
            thresholds=steps,
            raw_levels=evidence.planes[0].copy(),
            fired=evidence.fired,
            saturated=saturated(opening.rows[:-1], levels.shape[1]),
        )
        return self._previous
