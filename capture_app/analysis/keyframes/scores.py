"""How well an opening went. Nothing here depends on a network, so the window and the verdict agree."""

from dataclasses import dataclass

import cv2
import numpy as np

from capture_app.analysis.keyframes.denoiser_input import DenoiserInput
from capture_app.analysis.keyframes.event_counts import SILENT, EventCountImage, FirstEventMap
from capture_app.analysis.keyframes.intensity import EXPONENT, sample
from capture_app.analysis.keyframes.saturation import saturated
from capture_app.analysis.keyframes.tone_curve import ToneCurve
from capture_app.analysis.segmentation.ticks import TICK
from capture_app.schema.scores import OpeningScores

_RATED_HZ = 1.06e9 / (1280 * 720)  # The most events that an IMX636 reads out, for each pixel.
_MAP_WIDTH = 320
_MOVED = 0.4  # In log intensity.


@dataclass(frozen=True)
class OpeningReport:
    scores: OpeningScores
    first_ms: np.ndarray  # A sample of the first events' times, from first light.
    silent: np.ndarray  # A small map of the share of silent pixels, from 0 to 255.
    middle_us: int  # When half of the pixels had fired.
    closure_db: float | None = None  # Of the hold before. The preview adds it, as it takes a network.


def edge_energy(picture: np.ndarray) -> float:
    """An edge goes on in the next row, and noise does not: their product counts the one without the other."""
    across, down = picture[:, 1:] - picture[:, :-1], picture[1:] - picture[:-1]
    return cv2.mean(across[1:] * across[:-1])[0] + cv2.mean(down[:, 1:] * down[:, :-1])[0]


def sharpness(picture: np.ndarray) -> float:
    return float(100 * np.sqrt(max(edge_energy(picture), 0)) / (sample(picture).std() + 0.05))


def assess(
    denoiser_input: DenoiserInput, opening: FirstEventMap, closing: EventCountImage, tone: ToneCurve, activity: float
) -> OpeningReport:
    log_i, first = denoiser_input.level, sample(opening.first)
    first_ms = (
        (first[first != SILENT] - denoiser_input.first_light_us) / 1000 if (first != SILENT).any() else np.zeros(1)
    )
    early, middle, late, last = np.quantile(first_ms, [0.05, 0.5, 0.95, 0.997]).tolist()
    ripple = np.abs(sample(log_i[:, 1:]) - sample(log_i[:, :-1]))
    ripple = ripple[ripple > 0]
    fall = float(np.quantile(-denoiser_input.thresholds.change(sample(closing.counts)), 0.9))
    counted = denoiser_input.variation is not None and np.quantile(sample(opening.counts[1]), 0.9) > 1
    moved = np.abs(sample(cv2.blur(denoiser_input.channels[2] - denoiser_input.channels[3], (3, 3)))) > _MOVED
    scores = OpeningScores(
        fired=1 - int(np.count_nonzero(denoiser_input.silent)) / log_i.size,
        spread_ms=late - early,
        last_ms=last,
        # The lower quartile is that of flat areas. For normal noise in a difference, it is 0.45 deviations.
        noise=float(np.quantile(ripple, 0.25)) / 0.45 / EXPONENT if len(ripple) else 0.0,
        load=float(opening.rows[:-1].sum(axis=1).max()) / TICK / log_i.size / _RATED_HZ,
        saturated=saturated(opening.rows[:-1], log_i.shape[1]),
        darkness=fall / float(np.log(2)) if counted else None,
        motion=float(moved.mean()) if counted else 0.0,
        sharpness=sharpness(tone.picture(denoiser_input.channels[0])) if min(log_i.shape) > 2 else 0.0,
        activity=activity,
    )
    shrink = -(-log_i.shape[1] // _MAP_WIDTH)
    silent = cv2.blur(denoiser_input.silent * np.uint8(255), (shrink, shrink))[::shrink, ::shrink].copy()
    return OpeningReport(
        scores, first_ms, silent, opening.origin_us + round(denoiser_input.first_light_us + 1000 * middle)
    )
