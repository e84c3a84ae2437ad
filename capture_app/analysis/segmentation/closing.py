"""A fall of the light that may be the iris's, from its start until the light returns."""

import numpy as np

from capture_app.analysis.segmentation.burst import DENSE, FILTERED, Burst
from capture_app.analysis.segmentation.ticks import TICK, TICK_US
from capture_app.schema.journal import JournalEntry

MAX_DARK_US = 3_000_000  # After a closing. Beyond it, the darkness is taken to be the scene's own.

_SWITCH_TICKS = 13
_CALM_TICKS = 50
_LAST_TICKS = 15
_REFIRING_US = 400_000


class Closing:
    """It outlasts its first burst: shaking breaks that up, and slow pixels make more."""

    def __init__(self, since_us: int, burst: Burst, start_seen: bool) -> None:
        self.since_us, self.burst, self._start_seen = since_us, burst, start_seen
        self.commanded: JournalEntry | None = None
        self.depth = burst.depth  # Net OFF events per pixel.
        self._start_us, self._rates = burst.start_us + TICK_US, list(burst.rates)
        self._last_rate = 0.0

    def add(self, rate: float) -> None:
        """Adds a tick's net rate."""
        if len(self._rates) * TICK_US < 3 * MAX_DARK_US:
            self._rates.append(rate)
            self.depth += max(rate, 0) * TICK

    def end(self, t_us: int) -> None:
        """Notes when the light seems to have come back."""
        self._last_rate = float(np.mean(self._before(t_us, _LAST_TICKS) or [0.0]))

    @property
    def still_falling(self) -> bool:
        """Whether pixels were when the light came back. In the dark they are too slow to settle."""
        return self._last_rate > max(0.07 * max(self._rates), 3.0)

    @property
    def switched(self) -> bool:
        """A lamp goes out faster than a motor can move. Any fall looks sudden if the stream begins in it."""
        first, second = (sum(self._rates[start : start + _SWITCH_TICKS]) * TICK for start in (0, _SWITCH_TICKS))
        return self._start_seen and len(self._rates) >= 2 * _SWITCH_TICKS and first > max(1.3, 2.5 * second)

    def superseded_by(self, fall: Burst) -> bool:
        """Whether that is a fall in its own right, and not the tail of this one."""
        if self.commanded and self.since_us >= self.commanded.t_us:
            return False
        calm = self._before(fall.start_us, _CALM_TICKS)
        if fall is self.burst or len(calm) < _CALM_TICKS or max(fall.rates[:_CALM_TICKS]) < 2.5 * max(calm) + 2:
            return False
        if fall.start_us - self.since_us < _REFIRING_US and self.burst.depth < FILTERED and fall.depth < DENSE:
            return False  # Under the TRAIL filter, pixels fire again once the dark has made them slow.
        return fall.depth > 1.5 or (fall.depth > 0.6 * (self.depth - fall.depth) and fall.peak > 0.8 * max(self._rates))

    def _before(self, t_us: int, ticks: int) -> list[float]:
        end = max((t_us - self._start_us) // TICK_US, 0)
        return self._rates[max(end - ticks, 0) : end]
