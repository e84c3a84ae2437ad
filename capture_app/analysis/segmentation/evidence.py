"""The log odds that a rise of the light is the iris's opening: a logistic model of a few of its features.

The room's light also darkens and brightens every pixel at once, but only the iris takes the sensor into the dark, where
pixels are slow. The iris also repeats itself. `python -m benchmarks.fit_segmenter` fits the weights to simulated rooms.
"""

from collections.abc import Sequence
from itertools import pairwise
from math import log
from typing import NamedTuple

import numpy as np

from capture_app.analysis.segmentation.burst import Burst
from capture_app.analysis.segmentation.darkening import Darkening
from capture_app.analysis.segmentation.ticks import TICK

WEIGHTS = {
    "constant": -8.2,
    "depth": 4.0,  # Light that halves makes 2 to 4 events per pixel, and the iris in a lit room 7 to 20.
    "filtered": 8.6,  # One event per pixel, so the TRAIL filter may have hidden the depth.
    "filtered_and_slow": -1.3,  # As a fade is.
    "lag": 3.9,  # Out of the dark, the bright parts answer first.
    "still_falling": 3.3,  # In the dark, pixels had not settled when the light came back.
    "sudden_fall": -4.7,  # Quicker than a motor.
    "sudden_rise": -4.3,
    "narrow": -6.5,  # A hand, a shadow or a pan reaches a few parts of the picture at a time,
    "off_events": -10.5,  # and with both polarities.
    "no_fall": -2.4,
    "at_start": 2.1,  # The stream begins in it, or in its fall.
    "like_another": 4.7,
    "same_motor": 3.5,  # Into the dark, and timed like another, though the room may have got darker.
    "odd_one_out": -7.4,  # The others are like each other, and it has neither their look nor their period.
}
# For a rise under half as deep as the other openings, unless its lag shows that the room has got dark. It is set and
# not fitted, since the simulated rooms go dark between two openings far more often than real ones.
_SHALLOWER = -3.0


class Rise(NamedTuple):
    """A rise of the light, with the fall before it."""

    t_us: int
    depth: float
    half_time: float  # Until half of its events had come.
    fall_depth: float
    dark: float | None  # Seconds from the fall's start: 0 without a fall, and None if that may precede the stream.
    still_falling: float  # From 0 to 1: how far pixels were from having settled when it began.
    own_features: dict[str, float]

    def likeness(self, other: "Rise", in_depth: bool = True) -> float:
        """From 1 for a copy, down to 0."""
        distance = (log(self.half_time / other.half_time) / 0.4) ** 2
        if in_depth:
            distance += (log(self.depth / other.depth) / 0.3) ** 2
        if self.dark is not None and other.dark is not None:
            distance += (log((self.dark + 0.05) / (other.dark + 0.05)) / 0.25) ** 2
        return 1 / (1 + distance)

    def features(self, others: Sequence["Rise"]) -> dict[str, float]:
        """`others` are the openings around it, in order."""
        like = max(map(self.likeness, others), default=0.0)
        same_motor = self.still_falling * max((self.likeness(other, in_depth=False) for other in others), default=0.0)
        regular = max((first.likeness(second) for first, second in pairwise(others)), default=0.5 * len(others))
        times = [one.t_us for one in others]
        gaps = [(end - start) / (1 + (start < self.t_us < end)) for start, end in pairwise(times)]
        # Of its distance from another opening, against the period that two others imply.
        errors = [(abs(t_us - self.t_us) - gap) / (0.02 * gap + 30_000) for t_us in times for gap in gaps]
        odd = regular * (1 - like) * min((error**2 / (1 + error**2) for error in errors), default=1.0)
        return self.own_features | {"like_another": like, "same_motor": same_motor, "odd_one_out": odd}

    def log_odds(self, others: Sequence["Rise"]) -> float:
        shallower = _log(min((one.depth for one in others), default=0) / (2 * self.depth), 6)
        prior = _SHALLOWER * shallower * max(1 - self.own_features["lag"] / 2, 0)
        return prior + sum(WEIGHTS[name] * value for name, value in self.features(others).items())


def _log(ratio: float, most: float) -> float:
    """Bounded, so that no one feature decides far outside what was fitted."""
    return log(min(max(ratio, 1), most))


def _lag(burst: Burst, cell_pixels: np.ndarray) -> float:
    """How much later the slow cells answered than the quick ones, unless in order of place, as behind a moving edge."""
    off, on = np.moveaxis(np.cumsum(burst.cells, axis=0), 1, 0)
    net = on - off
    onsets = (np.maximum.accumulate(net) < min(burst.depth, 1) / 2).sum(axis=0) + 3  # Until half a cell had fired.
    early, late = np.quantile(onsets[off[-1] <= max(np.median(off[-1]), 0.05)], [0.12, 0.8])  # Where nothing moved.
    reached = net[-1] > 0.3
    if reached.sum() < 6:
        return 0.0
    times = net[:, reached].sum(axis=0) / net[-1, reached]  # From the mean time of its events to the burst's end.
    places = np.column_stack([np.argwhere(cell_pixels)[reached], np.ones(len(times))])
    by_place = (places @ np.linalg.lstsq(places, times, rcond=None)[0]).var() / (times.var() + 1e-9)
    return _log(late / early, 8) * (1 - by_place**2)


def measure(burst: Burst, t_us: int, fall: Darkening | None, cell_pixels: np.ndarray, age: float, first: bool) -> Rise:
    """`age` is the stream's, in seconds. The rise is `first` if no opening came before it."""
    delivered = np.cumsum(burst.own_rates)
    begun, half, most = (np.searchsorted(delivered, np.multiply([0.02, 0.5, 0.6], delivered[-1])) * TICK).tolist()
    depth, half_time = max(burst.depth, 0.1), half - begun + 2 * TICK
    filtered = min(max(2.5 - depth / burst.share, 0), 1)
    falling = min(max(5 * sum(fall.rates_before(t_us, 15)) / 15 / max(*fall.rates, 1e-3), 0), 1) if fall else 0
    features = {
        "constant": 1,
        "depth": _log(depth, 20),
        "filtered": filtered,
        "filtered_and_slow": filtered * _log(half_time / 0.015, 7),
        "lag": _lag(burst, cell_pixels),
        "still_falling": (1 - filtered) * falling,
        "sudden_fall": (1 - filtered) * (1 - falling) * min(fall.suddenness, 2) if fall else 0,
        "sudden_rise": (1 - filtered) * _log(0.025 / (most + TICK), 7),
        "narrow": max(0.7 - burst.breadth / burst.share, 0),
        "off_events": min(1 - burst.depth / burst.own_events, 1),
        "no_fall": 0 if fall else min(age, 1),
        "at_start": not fall.start_seen if fall else age < 0.05,
    }
    dark = (t_us - fall.since_us) / 1e6 if fall and fall.start_seen else None if fall or first else 0.0
    return Rise(t_us, depth, half_time, fall.depth if fall else 0.0, dark, falling, features)
