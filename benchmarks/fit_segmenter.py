"""Fits the segmenter's weights to the rises in simulated rooms, and prints them for `segmentation/evidence.py`.

python -m benchmarks.fit_segmenter
"""

from collections.abc import Iterator
from itertools import product

import numpy as np

from benchmarks.random_rooms import KINDS, SIZE, CountedRoom, counted_room
from capture_app.analysis.segmentation.evidence import WEIGHTS, Rise
from capture_app.analysis.segmentation.segmenter import Segmenter

_HARD = ("fade", "dip", "shadow", "lamp-on", "lamp-off-on", "trail+fade", "mixed", "trail+mixed", "card", "blink")
ROOMS = (*product(KINDS, range(12)), *product((*_HARD, "starts-closed"), range(12, 32)))
_COST_OF_A_MISS = 1.5  # Against that of an extra opening.
_RIDGE = 0.03

Example = tuple[dict[str, float], bool, float]  # Features, whether it is an opening, and how much it counts.


class _Informed(Segmenter):
    """Knows the true openings."""

    def __init__(self, room: CountedRoom) -> None:
        super().__init__(SIZE)
        self.rises: list[tuple[Rise, bool]] = []
        self._moves = list(room.moves)
        self.feed_counts(room.start_us, room.counts)
        self.finish()

    def _is_opening(self, rise: Rise, prior: float) -> bool:
        now = self.rates[-1][0] / 1e6
        found = [one for one in self._moves if one.opens_at(rise.t_us) and now > one.opening + 0.1 * one.ramp]
        self._moves = [one for one in self._moves if one not in found]
        self.rises.append((rise, bool(found)))
        return bool(found)


def examples(room: CountedRoom, rng: np.random.Generator) -> Iterator[Example]:
    """Each rise counts as a live stream meets it, and as a file does, with the openings that follow."""
    first, share = room.moves[0], rng.random()
    starts = {0.0: 1.0, first.opening - share * (first.opening - first.closing): 0.2, first.opening - 0.02 * share: 0.2}
    for start, weight in starts.items():
        segmenter = _Informed(room.since(start))
        for rise, true in segmenter.rises[: 1 if start else None]:
            earlier = [one for one in segmenter.openings if one.t_us < rise.t_us]
            later = [one for one in segmenter.openings if one.t_us > rise.t_us][:2]
            yield rise.features(earlier), true, weight / 2
            yield rise.features(earlier + later), true, weight


def fit(found: list[Example]) -> dict[str, float]:
    """Logistic regression, by Newton's method."""
    features = np.array([[one[name] for name in WEIGHTS] for one, _, _ in found], float)
    true, counts = np.array([one[1:] for one in found]).T
    counts, weights = counts * np.where(true, _COST_OF_A_MISS, 1), np.zeros(len(WEIGHTS))
    for _ in range(30):
        chance = 1 / (1 + np.exp(-features @ weights))
        curvature = (features.T * counts * chance * (1 - chance)) @ features + _RIDGE * np.eye(len(weights))
        weights += np.linalg.solve(curvature, features.T @ (counts * (true - chance)) - _RIDGE * weights)
    return dict(zip(WEIGHTS, weights.round(1).tolist(), strict=True))


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    print(fit([example for room in ROOMS for example in examples(counted_room(*room), rng)]))
