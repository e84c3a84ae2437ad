"""The networks' inputs. Pictures are in display values, from 0 to 1."""

from typing import NamedTuple

import numpy as np
from numba import njit

from capture_app.keyframes.maker import Keyframe
from capture_app.keyframes.tally import Tally
from capture_app.keyframes.thresholds import Thresholds
from capture_app.keyframes.tone import Tone
from drivers.events.batch import Size

STEP = ("estimate", "departure", "change", "activity")
MIX = ("forward", "backward", "keyframe_0", "keyframe_1", "forward_activity", "backward_activity", "time")

_DIFFERENCE_GAIN = np.float32(3)  # Brings differences of pictures to about the size of the other planes.
_BUSY = np.float32(40)


@njit(nogil=True, cache=True, fastmath=True, error_model="numpy")
def _integrate(
    entries: np.ndarray,
    counts: np.ndarray,
    steps: tuple[np.float32, ...],
    tone: np.ndarray,
    keyframe: np.ndarray,
    planes: np.ndarray,
) -> None:
    height, width = entries.shape
    last = np.float32(len(tone) - 1)
    totals = np.zeros(width + 2, np.int32)
    looked_up = np.empty(width, np.uint32)
    values = np.empty(width, np.float32)
    for y in range(height):
        off, on = counts[0, y], counts[1, y]
        above, below = max(y - 1, 0) if y else min(1, height - 1), y + 1 if y + 1 < height else max(y - 1, 0)
        off_above, on_above, off_below, on_below = (
            counts[0, above],
            counts[1, above],
            counts[0, below],
            counts[1, below],
        )
        start, key = entries[y], keyframe[y]
        estimate, departure, change, activity = planes[0, y], planes[1, y], planes[2, y], planes[3, y]
        for x in range(width):
            totals[x + 1] = off[x] + on[x]
        for x in range(width):
            # Motion moves neighbours too. A pixel far busier than all of them is hot, or noisy.
            around = max(max(totals[x], totals[x + 2]), max(off_above[x] + on_above[x], off_below[x] + on_below[x]))
            trusted = np.float32(totals[x + 1] <= 3 * around)
            entry = start[x] + trusted * (np.float32(on[x]) * steps[1] - np.float32(off[x]) * steps[0])
            looked_up[x] = np.uint32(min(max(entry, np.float32(0)), last))
            total = trusted * np.float32(totals[x + 1])
            activity[x] = np.sqrt(total / (total + _BUSY))
        for x in range(width):
            values[x] = tone[looked_up[x]]
        for x in range(width):
            change[x] = _DIFFERENCE_GAIN * (values[x] - estimate[x])
            estimate[x] = values[x]
            departure[x] = _DIFFERENCE_GAIN * (key[x] - values[x])


def pad(picture: np.ndarray, multiple: int) -> np.ndarray:
    """Extends the last two axes, on the right and at the bottom."""
    margins = [(0, -side % multiple) for side in picture.shape[-2:]]
    return np.pad(picture, [(0, 0)] * (picture.ndim - 2) + margins, mode="edge") if np.any(margins) else picture


class Start(NamedTuple):
    """Where a pass begins."""

    levels: np.ndarray
    anchor: np.ndarray
    tone: Tone
    thresholds: Thresholds
    backward: bool = False

    @staticmethod
    def after(keyframe: Keyframe, thresholds: Thresholds | None = None) -> "Start":
        return Start(keyframe.levels, keyframe.anchor, keyframe.tone, thresholds or keyframe.thresholds)

    @staticmethod
    def before(keyframe: Keyframe) -> "Start":
        return Start(keyframe.levels_before, keyframe.levels_before, keyframe.tone, keyframe.thresholds, backward=True)

    def picture(self) -> np.ndarray:
        return self.tone.picture(self.levels)


class Estimate:
    """The physical estimate: a keyframe plus the events since, or minus the events until it."""

    def __init__(self, start: Start, multiple: int) -> None:
        self._tone, self._entries = start.tone.table, start.tone.entries(pad(start.anchor, multiple))
        scale = start.tone.entries_per_level * (-1 if start.backward else 1)
        self._steps = tuple(np.float32(step * scale) for step in start.thresholds)
        self.tally = Tally(Size(*self._entries.shape[::-1]))
        self.keyframe = pad(start.picture(), multiple)
        self._planes = np.zeros((len(STEP), *self.keyframe.shape), np.float32)
        self._planes[0] = self.keyframe

    @property
    def activity(self) -> np.ndarray:
        return self._planes[3]

    def planes(self) -> np.ndarray:
        """Returns the STEP planes for the events tallied so far. They are overwritten by the next call."""
        _integrate(self._entries, self.tally.counts, self._steps, self._tone, self.keyframe, self._planes)
        return self._planes
