"""M(t), the light that each pixel has gathered: a monotone cubic Bézier spline through its control points."""

import torch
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
        self._mean = mean_slopes(tracks, slopes) * scale
        # How far each helper point lies off its segment's chord.
        self._right = (slopes * scale - self._mean) * MAX_WEIGHT
        self._left = (self._mean - slopes.roll(-1) * scale) * tracks.left_weight
        areas = self._mean.double() * tracks.dt
        self._heights = areas.cumsum(0) - areas
        self._stride = float(tracks.t.max()) + 1
        self._keys = tracks.owner.double() * self._stride + tracks.t

    def light(self, starts: Tensor, ends: Tensor) -> Tensor:
        """Returns the mean intensity between those times, by pixel and time."""
        return ((self.gathered(ends) - self.gathered(starts)) / (ends - starts)).float() - self._dark

    def gathered(self, times: Tensor) -> Tensor:
        tracks = self._tracks
        keys = torch.arange(len(tracks.light), dtype=torch.float64)[:, None] * self._stride + times
        point = torch.searchsorted(self._keys, keys, right=True) - 1
        elapsed = times - tracks.t[point]
        chord = self._heights[point] + self._mean[point] * elapsed
        if self._linear:
            return chord
        dt, left_weight = tracks.dt[point], tracks.left_weight[point]
        share = (elapsed.float() / dt.clamp(min=1e-9)).clamp(max=1)
        # The curve's time is a cubic in its parameter u, which Newton's method inverts.
        first, second = 3 * MAX_WEIGHT, 3 * (1 - left_weight - 2 * MAX_WEIGHT)
        third, u = 1 - first - second, share.clone()
        for _ in range(4):
            u -= (((third * u + second) * u + first) * u - share) / ((3 * third * u + 2 * second) * u + first)
            u.clamp_(0, 1)
        return chord + 3 * dt * u * (1 - u) * self._right[point].lerp(self._left[point], u)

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
