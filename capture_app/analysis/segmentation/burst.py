"""A run of events of one polarity, and when it is over."""

import numpy as np

from capture_app.analysis.segmentation.ticks import TICK

DOMINANCE = 2.0  # Motion makes both polarities alike; the iris makes at least this many times more of one.
DENSE = 3.0  # Events per pixel, above which an opening is known to be unfiltered.
_SHALLOW = 0.25
_USUAL_RAMP = 0.12


class Burst:
    """Rates are in events per pixel and second. `own` is the burst's polarity and `other` the opposite one."""

    def __init__(self, start_us: int, areas: np.ndarray) -> None:
        self.start_us, self._areas = start_us, areas
        self.depth = 0.0  # Net events per pixel.
        self.share = 0.0  # Roughly, the share of the pixels that have fired.
        self.breadth = 0.0  # The largest share of the picture that was firing at one time.
        self.early_breadth = 0.0  # The same, while the burst was shallow.
        self.rates: list[float] = []  # Net, by tick.
        self.own_rates: list[float] = []
        self.cells: list[np.ndarray] = []  # Events per pixel, by tick, polarity and cell.
        self.duration = self.peak = self.own_events = self._lull = 0.0
        self._net = np.zeros(len(areas))

    def add(self, own: float, other: float, cells: np.ndarray, net_cells: np.ndarray, breadth: float) -> None:
        self.rates.append(own - other)
        self.own_rates.append(own)
        self.cells.append(cells)
        self._net += net_cells
        self.duration = len(self.rates) * TICK
        self.depth += (own - other) * TICK
        self.own_events += own * TICK
        self.share = float(self._areas @ np.minimum(np.maximum(self._net, 0.0), 1.0))
        self.peak, self.breadth = max(self.peak, own), max(self.breadth, breadth)
        if self.depth < _SHALLOW or len(self.rates) == 1:
            self.early_breadth = self.breadth
        lulled = own < DOMINANCE * other or own - other < 0.12 * self.depth / self.duration
        self._lull = self._lull + TICK if lulled else 0.0

    @property
    def idle(self) -> bool:
        """Faint and unchanging, as the sensor's own noise is, or going on without spreading."""
        noise = self.duration > 0.15 and self.peak / 1.8 < self.own_events / self.duration < 3
        return noise or (self.duration > 1 and self.share < 0.25 * self.duration**0.5)

    @property
    def overtaken(self) -> bool:
        """Whether something far quicker has joined a slow and shallow change."""
        if self.depth > 5 or len(self.rates) < 60:
            return False
        return self.own_rates[-1] > 2.5 * max(self.own_rates[-60:-10]) + 1

    def over(self, other: float, overdue: bool) -> bool:
        """Once it is `overdue`, what still comes is from slow pixels, and those can go on for long."""
        waning = 0.25 if self.depth > 2 * DENSE else 0.5  # Of its mean rate, which a deep one falls below by itself.
        if overdue and self.share > 0.3 and sum(self.rates[-10:]) / 10 < waning * self.depth / self.duration:
            return True
        if not self._lull:
            return False
        if self.depth > DENSE or other > 0.25 * self.own_events / self.duration:
            return self._lull >= 2 * TICK
        # With one event per pixel nothing marks the ramp's end, and a lull may only be the step from the scene's
        # bright part to its dark one.
        share = max(self.share, 0.01)
        if share > 0.5 and self.duration < _USUAL_RAMP:
            return False
        return self._lull >= min(max(3 * (1 - share) ** 2 / share * (self.duration - self._lull), 0.01), _USUAL_RAMP)
