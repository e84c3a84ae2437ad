"""Makes keyframes, carrying the tone curve and the contrast thresholds from each to the next."""

from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass, field
from operator import itemgetter

import numpy as np

from capture_app.analysis.keyframes.contrast_thresholds import ContrastThresholds
from capture_app.analysis.keyframes.denoiser_input import make_denoiser_input
from capture_app.analysis.keyframes.event_counts import EventCountImage, FirstEventMap
from capture_app.analysis.keyframes.intensity import drift_offsets, sample
from capture_app.analysis.keyframes.scores import OpeningReport, assess
from capture_app.analysis.keyframes.tone_curve import ToneCurve, match_histogram
from capture_app.analysis.sensor_model import ThresholdEstimator

Denoiser = Callable[[np.ndarray], np.ndarray]  # From the denoiser input's CHANNELS to its RESULTS.

_TONE_DRIFT = 0.1  # How far each cycle moves the curve towards the best one for the present scene.


@dataclass(frozen=True)
class Keyframe:
    t_us: int
    log_intensity: np.ndarray
    anchor: np.ndarray  # The log intensity that later events count from.
    blind_since_us: int  # When motion events last counted.
    log_intensity_before: np.ndarray  # The scene at that time.
    tone: ToneCurve
    thresholds: ContrastThresholds
    raw_log_intensity: np.ndarray  # Before denoising.
    imbalance: np.ndarray  # The share of its total variation that each pixel gains.
    opening: OpeningReport | None = None  # A picture has none.
    offset: float = 0.0  # Brings the log intensity to the scale of the stream's first keyframe.
    filtered: bool = False  # Hardly a pixel fired more than twice in the opening, as with the TRAIL filter.
    level: np.ndarray | None = None  # Of an opening: what the first events' times say, without the response curve.
    earlier_picture: np.ndarray | None = None  # The keyframe before this one, as it is shown, in 8 bits.
    # The thresholds as its hold's motion refines them, each with its time. The pipeline adds to them as it goes.
    refinements: list[tuple[int, ContrastThresholds]] = field(default_factory=list)

    def thresholds_at(self, t_us: int) -> ContrastThresholds:
        """As far as they are known at this time of its hold."""
        known = bisect_right(self.refinements, t_us, key=itemgetter(0))
        return self.refinements[known - 1][1] if known else self.thresholds

    def light(self, denoised: bool = True) -> np.ndarray:
        """Linear intensity, on one scale for the whole stream."""
        return np.exp((self.log_intensity if denoised else self.raw_log_intensity) + np.float32(self.offset))


def undenoised(channels: np.ndarray) -> np.ndarray:
    return channels[[0, 0, 0]]


class KeyframeMaker:
    def __init__(
        self,
        denoise: Denoiser = undenoised,
        drift: np.ndarray | Callable[[int], np.ndarray] | None = None,
        linearise: bool = True,
    ) -> None:
        """`drift` is a calibration's `delays`, or gives them for the opening that ends at a time.

        To `linearise` takes the trained response network.
        """
        self._denoise, self._drift, self._linearise = denoise, drift, linearise
        self._previous: Keyframe | None = None
        self.threshold_estimator = ThresholdEstimator()

    def make(
        self,
        motion: EventCountImage,
        blind_since_us: int,
        closing: EventCountImage,
        opening: FirstEventMap,
        t_us: int,
        light_change: np.ndarray | None = None,
    ) -> Keyframe:
        """`motion` counts the events since the previous keyframe, but for the `light_change` that all pixels made."""
        delays = self._drift(t_us) if callable(self._drift) else self._drift
        drift = None if delays is None else drift_offsets(delays)
        denoiser_input = make_denoiser_input(closing, opening, t_us, drift, self._linearise)
        log_intensity, anchor, before = self._denoise(denoiser_input.channels)
        tone, offset = ToneCurve.fit(sample(log_intensity)), -float(np.quantile(sample(log_intensity), 0.997))
        self.threshold_estimator.suggest(denoiser_input.thresholds)
        if denoiser_input.variation is not None:
            self.threshold_estimator.overshot(
                denoiser_input.channels[2] - denoiser_input.channels[3] - log_intensity + before,
                denoiser_input.variation,
            )
        activity = 0.0
        if previous := self._previous:
            totals = sample(motion.counts).sum(axis=0)
            activity = float(np.minimum(totals, 200).mean()) * 1e6 / max(blind_since_us - previous.t_us, 10_000)
            still = totals <= 2
            same = still if still.mean() > 0.15 else slice(None)
            old, new = sample(previous.log_intensity)[same], sample(before)[same]
            # A room that got darker stays darker, and the tone curve then adapts to it as to any other change.
            lit = old if light_change is None else old + float(previous.thresholds.change(light_change))
            offset = previous.offset + float(np.median(lit) - np.median(new))
            carried = previous.tone.carried_over(lit, new)
            misfit = float(np.abs(carried(sample(log_intensity)) - tone(sample(log_intensity))).mean())
            tone = carried.blended(tone, min(max(_TONE_DRIFT, 3 * misfit - 0.3), 1.0))
        report = assess(denoiser_input, opening, closing, tone, activity)
        raw, level = denoiser_input.channels[0].copy(), denoiser_input.level
        del denoiser_input  # The comparison needs its memory.
        if previous:
            self.threshold_estimator.compare(match_histogram(previous.anchor, old, new), before, motion)
        thresholds, imbalance = self.threshold_estimator.begin(anchor)
        self._previous = Keyframe(
            t_us=t_us,
            log_intensity=log_intensity,
            anchor=anchor,
            blind_since_us=blind_since_us,
            log_intensity_before=before,
            tone=tone,
            thresholds=thresholds,
            raw_log_intensity=raw,
            imbalance=imbalance,
            opening=report,
            offset=offset,
            level=level,
            filtered=bool(np.quantile(sample(opening.counts[1]), 0.9) <= 2),
            earlier_picture=previous.tone.grey(previous.log_intensity) if previous else None,
        )
        return self._previous
