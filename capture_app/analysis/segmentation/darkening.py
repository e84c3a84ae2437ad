"""A fall of the light that may be the iris's closing, from its start until the light returns."""

from math import log

from capture_app.analysis.segmentation.burst import Burst
from capture_app.analysis.segmentation.ticks import TICK, TICK_US
from capture_app.schema.journal import JournalEntry

MAX_DARK_US = 3_000_000  # After a closing. Beyond it, the darkness is taken to be the scene's own.

_SWITCH_TICKS = 13
_CALM_TICKS = 50


class Darkening:
    """It outlasts its first burst: shaking breaks that up, and slow pixels make more."""

    def __init__(self, since_us: int, burst: Burst, start_seen: bool) -> None:
        self.since_us, self.burst, self.start_seen = since_us, burst, start_seen
        self.commanded: JournalEntry | None = None
        self.depth = burst.depth  # Net OFF events per pixel.
        self._start_us, self.rates = burst.start_us + TICK_US, list(burst.rates)

    def add(self, rate: float) -> None:
        """Adds a tick's net rate."""
        if len(self.rates) * TICK_US < 3 * MAX_DARK_US:
            self.rates.append(rate)
            self.depth += max(rate, 0) * TICK

    @property
    def suddenness(self) -> float:
        """A lamp goes out faster than a motor can move. Any fall looks sudden if the stream begins in it."""
        if not self.start_seen or len(self.rates) < 2 * _SWITCH_TICKS:
            return 0.0
        first, second = (max(sum(self.rates[at : at + _SWITCH_TICKS]) * TICK, 0) for at in (0, _SWITCH_TICKS))
        return max(log((first + 0.5) / (second + 0.5)), 0)

    def superseded_by(self, fall: Burst) -> bool:
        """Whether that is a fall in its own right, and not the tail of this one."""
        calm = self.rates_before(fall.start_us, _CALM_TICKS)
        if fall is self.burst or len(calm) < _CALM_TICKS or max(fall.rates[:_CALM_TICKS]) < 2.5 * max(calm) + 2:
            return False
        # Under the TRAIL filter, no fall is deep.
        return fall.depth > 1.5 or (fall.depth > 0.6 * (self.depth - fall.depth) and fall.peak > 0.8 * max(self.rates))

    def rates_before(self, t_us: int, ticks: int) -> list[float]:
        end = max((t_us - self._start_us) // TICK_US, 0)
        return self.rates[max(end - ticks, 0) : end]
