"""A run of events of one polarity, and the evidence that the iris made it."""

import numpy as np

from capture_app.analysis.segmentation.ticks import TICK, Grid

DOMINANCE = 2.0  # Motion makes both polarities alike; the iris makes at least this many times more of one.
DENSE = 3.0  # Events per pixel, above which an opening is known to be unfiltered.
FILTERED = 1.3  # Net events per pixel, up to which the TRAIL filter may have hidden the depth.
_SHALLOW = 0.25
_MIN_RISE = 0.013
_USUAL_RAMP = 0.12
_MAX_WAIT = 0.1  # For slow pixels, once the quick ones show that the iris has stopped.


class Burst:
    """Rates are in events per pixel and second. `own` is the burst's polarity and `other` the opposite one."""

    def __init__(self, start_us: int, grid: Grid) -> None:
        self.start_us = start_us
        self.breadth = 0.0  # The largest share of the picture that was firing at one time.
        self.early_breadth = 0.0  # The same, before the burst was deep anywhere.
        self._grid, self._areas = grid, grid.pixels / grid.pixels.sum()
        self._net, self._net_by_time, self._against = np.zeros((3, len(grid.pixels)))
        self._onsets = np.full(len(grid.pixels), np.inf)  # When half of each cell's pixels had fired.
        self.rates: list[float] = []  # Net, by tick.
        self._own_rates: list[float] = []
        self._own = self._other = self._lull = self._quick_lull = self.peak = 0.0

    def add(self, own_cells: np.ndarray, other_cells: np.ndarray, own: float, other: float) -> None:
        """Adds a tick, with each cell's mean counts over the latest ticks."""
        net = (own_cells - other_cells) / self._grid.pixels
        self._against += other_cells / self._grid.pixels
        self._net += net
        self._net_by_time += net * self.duration
        self._own += own * TICK
        self._other += other * TICK
        self._own_rates.append(own)
        self.rates.append(own - other)
        self.peak = max(self.peak, own)
        self._onsets[(self._net > 0.5) & (self._onsets > self.duration)] = self.duration
        self.breadth = max(self.breadth, self._spread(net))
        if self.depth < _SHALLOW or len(self._own_rates) == 1:
            self.early_breadth = self.breadth
        fading = 0.12 if self.depth > DENSE else 0.05
        lulled = own < DOMINANCE * other or own - other < fading * self.depth / self.duration
        self._lull = self._lull + TICK if lulled else 0.0
        quick = self._net > max(0.6 * self._net.max(), 2.0)
        slowed = 0.12 if self.depth > 2 * DENSE else 0.2  # A slow ramp is deep, and its rate falls far by itself.
        stopped = quick.any() and net[quick].sum() / TICK < slowed * self._net[quick].sum() / self.duration
        self._quick_lull = self._quick_lull + TICK if stopped else 0.0

    @property
    def duration(self) -> float:
        return len(self._own_rates) * TICK

    @property
    def depth(self) -> float:
        """Net events per pixel."""
        return self._own - self._other

    @property
    def share(self) -> float:
        """Roughly, the share of the pixels that have fired."""
        return float(self._areas @ np.clip(self._net, 0, 1))

    @property
    def purity(self) -> float:
        return self._own / max(self._own + self._other, 1e-9)

    @property
    def sweeping(self) -> bool:
        """A hand or a pan takes an edge across the picture.

        The iris acts everywhere at once. Filtered, it reaches each part once only, but in order of brightness and not
        of place.
        """
        reached = self._net > 0.3
        if self.breadth >= 0.5 * self.share or reached.sum() < 6:
            return False
        times = self._net_by_time[reached] / self._net[reached]
        places = np.column_stack([self._grid.places[reached], np.ones(len(times))])
        unexplained = times - places @ np.linalg.lstsq(places, times, rcond=None)[0]
        return bool(self.depth > 1.5 * self.share or unexplained.var() < 0.3 * times.var())

    @property
    def steady(self) -> bool:
        """Faint, everywhere and unchanging: the sensor's own noise."""
        half = len(self._own_rates) // 2
        if self.duration < 0.15 or self._own > 3 * self.duration or self._spread(self._net) < 0.8:
            return False
        earlier, later = sum(self._own_rates[:half]), sum(self._own_rates[-half:])
        return abs(later - earlier) < 0.2 * later and self.peak < 1.8 * self._own / self.duration

    @property
    def abrupt(self) -> bool:
        """Over too soon for a motor, as when a lamp blinks. A filtered opening's one event per pixel is exempt."""
        rise_time = self._ticks_to(0.6) * TICK
        return bool(rise_time < _MIN_RISE and not 0.7 < self.share <= self.depth + 0.05 < 1.1)

    @property
    def lagging(self) -> bool:
        """Whether some parts of the picture answered much later than others, as they do out of the dark."""
        still = self._against <= max(np.median(self._against), 0.05)  # Motion makes both polarities.
        early, late = np.quantile(np.minimum(self._onsets[still], self.duration), [0.12, 0.8])
        return bool(late - early > max(0.6 * self.time_to(0.5), 0.008))

    @property
    def overtaken(self) -> bool:
        """Whether something far quicker has joined a slow and shallow change, or the tail of a sudden one."""
        before = self._own_rates[-60:-10]
        if len(before) < 50 or self._own_rates[-1] < 2.5 * max(before) + 1:
            return False
        return self.depth < 5 or max(before) < 0.1 * self.peak

    def time_to(self, share: float) -> float:
        """Seconds from its first few events until this share of them had come."""
        return (self._ticks_to(share) - self._ticks_to(0.02)) * TICK

    def over(self, other: float, overdue: bool = False) -> bool:
        """Once it is `overdue`, what still comes is from slow pixels, and those can go on for long."""
        if self._quick_lull >= _MAX_WAIT:
            return True
        waning = 0.25 if self.depth > 2 * DENSE else 0.5  # Of its mean rate, which a deep one falls below by itself.
        if overdue and self.share > 0.3 and np.mean(self.rates[-10:]) < waning * self.depth / self.duration:
            return True
        if not self._lull:
            return False
        if self.depth > DENSE or other > 0.25 * self._own / self.duration:
            return self._lull >= 2 * TICK
        # With one event per pixel nothing marks the ramp's end, and a lull may only be the step from the scene's
        # bright part to its dark one.
        share = max(self.share, 0.01)
        if share > 0.5 and self.duration < _USUAL_RAMP:
            return False
        return self._lull >= min(max(3 * (1 - share) ** 2 / share * (self.duration - self._lull), 0.01), _USUAL_RAMP)

    def _ticks_to(self, share: float) -> int:
        delivered = np.cumsum(self._own_rates)
        return int(np.searchsorted(delivered, share * delivered[-1]))

    def _spread(self, net: np.ndarray) -> float:
        """The share of the picture that takes a fair part in `net`."""
        return float(self._areas @ (net > 0.2 * (self._areas @ np.maximum(net, 0))))
