"""How well an opening went. Nothing here depends on a network, so the window and the verdict agree."""

from dataclasses import dataclass

import cv2
import numpy as np

from capture_app.keyframes.evidence import Evidence
from capture_app.keyframes.levels import EXPONENT, sample
from capture_app.keyframes.saturation import saturated
from capture_app.keyframes.tally import SILENT, OpeningTally, Tally
from capture_app.keyframes.tone import Tone
from capture_app.phases.ticks import TICK

WELL_FIRED, LEAST_FIRED = 0.95, 0.85  # Below the first comes advice, and below the second a reshoot.

_RATED_HZ = 1.06e9 / (1280 * 720)  # The most events that an IMX636 reads out, for each pixel.
_MAP_WIDTH = 320
_MOVED = 0.4  # In levels.


@dataclass(frozen=True)
class Scores:
    fired: float  # The share of pixels with an ON event.
    spread_ms: float  # Between the 5th and the 95th percentile of the first events' times.
    last_ms: float  # From first light until all but 0.3 % of the pixels that fired had done so.
    noise: float  # Of those times, as a share.
    load: float  # The peak rate, as a share of what the sensor is rated for.
    saturated: bool
    darkness: float | None  # How far the closing took bright pixels down, in stops. None if its events do not tell.
    motion: float  # The share of pixels that changed in the blind time.
    sharpness: float
    activity: float  # Events for each pixel and second, in the hold before.

    def advice(self) -> list[str]:
        remarks = {
            f"{1 - self.fired:.0%} of the pixels stayed dark: raise A_E or add light.": self.fired < WELL_FIRED,
            "The opening saturated the camera: lower v_A or raise bias_diff_on.": self.saturated,
            f"First events are noisy ({self.noise:.0%}): add a dark dwell, or light.": self.noise > 0.12,
            f"{self.motion:.0%} of the view moved in the blind time: raise v_A or lower A_E.": self.motion > 0.1,
            "The closing hardly darkened the sensor: check the iris for leaks, or add a dark dwell.": (
                self.darkness is not None and self.darkness < 2
            ),
        }
        return [remark for remark, applies in remarks.items() if applies]


@dataclass(frozen=True)
class Opening:
    scores: Scores
    first_ms: np.ndarray  # A sample of the first events' times, from first light.
    silent: np.ndarray  # A small map of the share of silent pixels, from 0 to 255.
    middle_us: int  # When half of the pixels had fired.


def sharpness(picture: np.ndarray) -> float:
    """An edge goes on in the next row, and noise does not: their product counts the one without the other."""
    across, down = picture[:, 1:] - picture[:, :-1], picture[1:] - picture[:-1]
    energy = cv2.mean(across[1:] * across[:-1])[0] + cv2.mean(down[:, 1:] * down[:, :-1])[0]
    return float(100 * np.sqrt(max(energy, 0)) / (sample(picture).std() + 0.05))


def assess(evidence: Evidence, opening: OpeningTally, closing: Tally, tone: Tone, activity: float) -> Opening:
    level, first = evidence.planes[0], sample(opening.first)
    first_ms = (first[first != SILENT] - evidence.first_light_us) / 1000 if (first != SILENT).any() else np.zeros(1)
    early, middle, late, last = np.quantile(first_ms, [0.05, 0.5, 0.95, 0.997]).tolist()
    ripple = np.abs(sample(level[:, 1:]) - sample(level[:, :-1]))
    ripple = ripple[ripple > 0]
    fall = float(np.quantile(-evidence.response.change(sample(closing.counts)), 0.9))
    counted = evidence.travel is not None and np.quantile(sample(opening.counts[1]), 0.9) > 1
    moved = np.abs(sample(cv2.blur(evidence.planes[2] - evidence.planes[3], (3, 3)))) > _MOVED
    scores = Scores(
        fired=1 - float(evidence.silent.mean()),
        spread_ms=late - early,
        last_ms=last,
        # The lower quartile is that of flat areas. For normal noise in a difference, it is 0.45 deviations.
        noise=float(np.quantile(ripple, 0.25)) / 0.45 / EXPONENT if len(ripple) else 0.0,
        load=float(opening.rows[:-1].sum(axis=1).max()) / TICK / level.size / _RATED_HZ,
        saturated=saturated(opening.rows[:-1], level.shape[1]),
        darkness=fall / float(np.log(2)) if counted else None,
        motion=float(moved.mean()) if counted else 0.0,
        sharpness=sharpness(tone.picture(level)) if min(level.shape) > 2 else 0.0,
        activity=activity,
    )
    shrink = -(-level.shape[1] // _MAP_WIDTH)
    silent = cv2.blur(evidence.silent * np.uint8(255), (shrink, shrink))[::shrink, ::shrink].copy()
    return Opening(scores, first_ms, silent, opening.origin_us + round(evidence.first_light_us + 1000 * middle))
