"""Makes keyframes, carrying the tone curve and the sensor's response from each to the next."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from capture_app.keyframes.evidence import gather
from capture_app.keyframes.learner import Learner
from capture_app.keyframes.levels import sample
from capture_app.keyframes.response import Response
from capture_app.keyframes.scores import Opening, assess
from capture_app.keyframes.tally import OpeningTally, Tally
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
    response: Response
    raw_levels: np.ndarray  # Before denoising.
    imbalance: np.ndarray  # The share of its travel that each pixel gains.
    opening: Opening | None = None  # A picture has none.
    offset: float = 0.0  # Brings the levels to the scale of the stream's first keyframe.

    def light(self, denoised: bool = True) -> np.ndarray:
        """Linear intensity, on one scale for the whole stream."""
        return np.exp((self.levels if denoised else self.raw_levels) + np.float32(self.offset))


def undenoised(planes: np.ndarray) -> np.ndarray:
    return planes[[0, 0, 0]]


class KeyframeMaker:
    def __init__(self, denoise: Denoiser = undenoised, drift: np.ndarray | None = None) -> None:
        self._denoise, self._drift = denoise, drift
        self._previous: Keyframe | None = None
        self.learner = Learner()

    def make(self, motion: Tally, blind_since_us: int, closing: Tally, opening: OpeningTally, t_us: int) -> Keyframe:
        """`motion` counts the events since the previous keyframe."""
        evidence = gather(closing, opening, t_us, self._drift)
        levels, anchor, before = self._denoise(evidence.planes)
        tone, offset = Tone.fit(sample(levels)), -float(np.quantile(sample(levels), 0.997))
        self.learner.suggest(evidence.response)
        if evidence.travel is not None:
            self.learner.overshot(evidence.planes[2] - evidence.planes[3] - levels + before, evidence.travel)
        activity = 0.0
        if previous := self._previous:
            totals = sample(motion.counts).sum(axis=0)
            activity = float(np.minimum(totals, 200).mean()) * 1e6 / max(blind_since_us - previous.t_us, 10_000)
            still = totals <= 2
            same = still if still.mean() > 0.15 else slice(None)
            old, new = sample(previous.levels)[same], sample(before)[same]
            offset = previous.offset + float(np.median(old) - np.median(new))
            carried = previous.tone.carried_over(old, new)
            misfit = float(np.abs(carried(sample(levels)) - tone(sample(levels))).mean())
            tone = carried.blended(tone, min(max(_TONE_DRIFT, 3 * misfit - 0.3), 1.0))
            self.learner.compare(match_levels(previous.anchor, old, new), before, motion)
        response, imbalance = self.learner.begin(anchor)
        self._previous = Keyframe(
            t_us=t_us,
            levels=levels,
            anchor=anchor,
            blind_since_us=blind_since_us,
            levels_before=before,
            tone=tone,
            response=response,
            raw_levels=evidence.planes[0].copy(),
            imbalance=imbalance,
            opening=assess(evidence, opening, closing, tone, activity),
            offset=offset,
        )
        return self._previous
