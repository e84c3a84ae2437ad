"""An opening's scores, as a take's verdict stores them, and a hold's."""

from dataclasses import dataclass
from typing import NamedTuple

WELL_FIRED, MIN_FIRED = 0.95, 0.85  # Below the first comes advice, and below the second a reshoot.
CLOSURE_METHOD = "compact"  # Verdicts, and all that repeats them, are scored by the built-in method.


@dataclass(frozen=True)
class OpeningScores:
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


class Closure(NamedTuple):
    """Of one hold. Its scores are PSNRs, so higher is better."""

    start_us: int  # The time of the keyframe that it began with.
    end_us: int  # When the closing began.
    db: float
    quiet_db: float  # Where the fewest events came. That is the keyframes' own error, which no shorter hold mends.

    @property
    def seconds(self) -> float:
        return (self.end_us - self.start_us) / 1e6
