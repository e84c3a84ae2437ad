"""Separates a change of the room's light from motion, which is all that says anything about the thresholds."""

from copy import copy

import numpy as np

from capture_app.analysis.keyframes.event_counts import EventCountImage
from capture_app.analysis.keyframes.intensity import sample


def without_light_change(motion: EventCountImage) -> tuple[EventCountImage, np.ndarray]:
    """Returns the events that are left, and the OFF and the ON count that most pixels share."""
    ordered = np.sort(sample(motion.counts), axis=1)
    quarter = ordered.shape[1] // 4
    shared = ordered[:, quarter : ordered.shape[1] - quarter].mean(axis=1)
    rest = copy(motion)
    rest.counts = np.maximum(motion.counts - np.round(shared).astype(np.int32)[:, None, None], 0)
    # On average, a pixel stops half-way to its next event, and the opening left it half-way to an ON event.
    return rest, shared + np.minimum(shared, 1) * [1, 0]
