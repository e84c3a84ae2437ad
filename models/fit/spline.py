"""M(t), the light that each pixel has gathered: a monotone cubic Bézier spline through its control points."""

import numpy as np
import torch
from numba import njit
from torch import Tensor

from models.fit.tracks import MAX_WEIGHT, Tracks

_FARTHEST = 30.0  # Of a chain of log intensities from its middle. Only a hot pixel goes further.
_SETTLING_ROUNDS = 3
_STEPS_PER_SECOND = 0.5  # What no event explains changes as if this many had come, spread evenly.


def chain(tracks: Tracks, steps: Tensor) -> Tensor:
    """Returns each control point's log slope, up to a constant for each pixel. `steps` are the events' changes.

    It is the mean of the chains from the start and from the end, so that neither is favoured.
    """
    padded = torch.cat([steps, steps.new_zeros(1)])
    sums = torch.cat([steps.new_zeros(1, dtype=torch.float64), steps.double().cumsum(0)])
    ends = sums[tracks.events_before]
    middles = (ends[:-1] + ends[1:]) / 2
    log_intensity = (sums.index_select(0, tracks.passed) - middles.index_select(0, tracks.owner)).float()
    return (log_intensity + tracks.ahead * padded.index_select(0, tracks.passed)).clamp(-_FARTHEST, _FARTHEST)


def mean_slopes(tracks: Tracks, slopes: Tensor) -> Tensor:
    """Of each segment, if its slope goes from one end's to the other's without overshooting."""
    return slopes.lerp(slopes.roll(-1), tracks.left_weight / (tracks.left_weight + MAX_WEIGHT))


def exposed(tracks: Tracks, log_intensity: Tensor) -> Tensor:
    """Returns the log of the mean intensity, by pixel and exposure."""
    areas = mean_slopes(tracks, log_intensity.exp()) * tracks.dt
    sums = areas.new_zeros(tracks.light.numel() + 1).index_add(0, tracks.cell, areas)
    return (sums[:-1].view_as(tracks.light) / tracks.lengths).log()


@njit(nogil=True, cache=True, fastmath=True, error_model="numpy")
def _gather(
    firsts: np.ndarray, lines: np.ndarray, curves: np.ndarray, times: np.ndarray, linear: bool, heights: np.ndarray
) -> None:
    """Fills `heights`, by pixel and rising time. By control point, `lines` has the time, the height and the mean slope,
    and `curves` the length, the left weight, and the two helper points."""
    elapsed, found = np.empty(len(times), np.float32), np.empty((4, len(times)), np.float32)
    zero, one, two, three, weight = np.float32(0), np.float32(1), np.float32(2), np.float32(3), np.float32(MAX_WEIGHT)
    for pixel in range(len(heights)):
        point, last, row = firsts[pixel], firsts[pixel + 1] - 1, heights[pixel]
        for index in range(len(times)):
            while point < last and lines[point + 1, 0] <= times[index]:
                point += 1
            at = np.uint64(point)
            elapsed[index] = since = times[index] - lines[at, 0]
            row[index] = lines[at, 1] + lines[at, 2] * since
            for field in range(4):
                found[field, index] = curves[at, field]
        for index in range(0 if linear else len(times)):  # Apart from the search, the CPU does many of these at once.
            dt, left_weight, right, left = found[0, index], found[1, index], found[2, index], found[3, index]
            u = share = min(elapsed[index] / max(dt, np.float32(1e-9)), one)
            # The curve's time is a cubic in its parameter u, which Newton's method inverts.
            first, second = three * weight, three * (one - left_weight - two * weight)
            third = one - first - second
            for _ in range(4):
                u -= (((third * u + second) * u + first) * u - share) / ((three * third * u + two * second) * u + first)
                u = min(max(u, zero), one)
            row[index] += three * dt * u * (one - u) * (right + u * (left - right))


class Spline:
    """Puts the control points at the heights that reproduce every exposure.

    What the chain misses of the exposures is shared out among the events between them, since that is where it arose.
    """

    def __init__(self, tracks: Tracks, steps: Tensor, dark: float, linear: bool = False) -> None:
        self._tracks, self._dark, self._linear = tracks, dark, linear
        measured = (tracks.light + dark).log()
        log_intensity = chain(tracks, steps)
        log_intensity += (measured - exposed(tracks, log_intensity)).mean(1)[
            tracks.owner
        ]  # The pixel's mean brightness.
        earlier, later, share = self._neighbours()
        for _ in range(_SETTLING_ROUNDS):
            missed = self._missed(log_intensity, measured).flatten()
            log_intensity += missed[earlier].lerp(missed[later], share)
        log_intensity = log_intensity.clamp(-_FARTHEST, float(measured.max()) + 3)
        scale = torch.cat([self._missed(log_intensity, measured).flatten().exp(), torch.ones(1)])[tracks.cell]
        slopes = log_intensity.exp()
        mean = mean_slopes(tracks, slopes) * scale
        # How far each helper point lies off its segment's chord.
        right, left = (slopes * scale - mean) * MAX_WEIGHT, (mean - slopes.roll(-1) * scale) * tracks.left_weight
        areas = mean.double() * tracks.dt
        self._lines = torch.stack([tracks.t, areas.cumsum(0) - areas, mean.double()], 1).numpy()
        self._curves = torch.stack([tracks.dt, tracks.left_weight, right, left], 1).numpy()
        self._firsts = np.searchsorted(tracks.owner.numpy(), np.arange(len(tracks.light) + 1))

    def light(self, starts: Tensor, ends: Tensor) -> Tensor:
        """Returns the mean intensity between those times, by pixel and time."""
        return ((self.gathered(ends) - self.gathered(starts)) / (ends - starts)).float() - self._dark

    def gathered(self, times: Tensor) -> Tensor:
        """Returns M by pixel and time."""
        order = times.argsort(stable=True)
        heights = np.empty((len(self._firsts) - 1, len(times)))
        _gather(self._firsts, self._lines, self._curves, times[order].numpy(), self._linear, heights)
        return torch.from_numpy(heights) if (order.diff() == 1).all() else torch.from_numpy(heights)[:, order.argsort()]

    def _missed(self, log_intensity: Tensor, measured: Tensor) -> Tensor:
        missed = measured - exposed(self._tracks, log_intensity)
        return torch.where(self._tracks.clipped, missed.clamp(min=0), missed)

    def _neighbours(self) -> tuple[Tensor, Tensor, Tensor]:
        """For each control point: the exposures before and after it, and how far it is from one to the other."""
        tracks, exposures = self._tracks, self._tracks.light.shape[1]
        progress = (tracks.passed + tracks.ahead.double()) + _STEPS_PER_SECOND * tracks.dt.double().cumsum(0)
        progress -= _STEPS_PER_SECOND * tracks.dt
        middles, first = progress[tracks.ends].mean(2).flatten(), tracks.owner * exposures
        following = torch.searchsorted(middles, progress)
        earlier, later = ((following + step).clamp(first, first + exposures - 1) for step in (-1, 0))
        share = (progress - middles[earlier]) / (middles[later] - middles[earlier]).clamp(min=1e-9)
        return earlier, later, share.clamp(0, 1).float()
