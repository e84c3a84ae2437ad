"""Host time in seconds, replaceable so that simulations need not wait."""

import time


class Clock:
    """Monotonic: a step of the wall clock does not move it."""

    def now(self) -> float:
        return time.perf_counter()

    def sleep(self, seconds: float) -> None:
        time.sleep(max(seconds, 0.0))


class VirtualClock(Clock):
    """Advances only by sleeping. For one thread."""

    def __init__(self) -> None:
        self._now = 0.0

    def now(self) -> float:
        return self._now

    def sleep(self, seconds: float) -> None:
        self._now += max(seconds, 0.0)
