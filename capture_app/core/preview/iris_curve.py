"""The iris's opening over time, as far as the host can know it."""

from collections.abc import Sequence

import numpy as np

from capture_app.analysis.segmentation.segmenter import Cycle
from capture_app.schema.journal import JournalEntry
from drivers.lenses.base import IrisTravel


def commanded(journal: Sequence[JournalEntry], travel: IrisTravel) -> np.ndarray:
    """Returns corners as rows of (t_us, aperture), from the lens's commands."""
    moves = [entry for entry in journal if "position" in entry.details]
    apertures = [travel.aperture(move.details["position"]) for move in moves]
    corners = []
    for index, move in enumerate(moves):
        before = apertures[index - 1] if index else max(apertures[:2]) - apertures[0]
        corners += [(move.t_us, before), (move.t_us + move.details["ramp_s"] * 1e6, apertures[index])]
    return np.reshape(corners, (-1, 2))


def observed(cycles: Sequence[Cycle]) -> np.ndarray:
    """The same from the events alone, which cannot tell how wide the iris is: open is 1."""
    corners: list[tuple[int, float]] = []
    for cycle in cycles:
        if cycle.prior_close_t_us is not None:
            corners.append((cycle.prior_close_t_us, 1))
        corners += [(cycle.open_t_us, 0), (cycle.motion_t_us, 1)]
    return np.reshape(corners, (-1, 2))
