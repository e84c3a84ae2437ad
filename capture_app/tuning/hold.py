"""How long a hold can be, judged by the closure scores of earlier ones."""

import numpy as np

from capture_app.schema.scores import Closure

GOOD_DB = 28.0
SLACK_DB = 7.0  # Even holds of under a second end up to this far below their quiet pixels, in simulation.

_NOISIEST_KEYFRAMES_DB = 27.0  # If even the quiet pixels are worse, the hold is taken to have spoilt them too.
_MAX_GROWTH = 2.5
_FIRST_HOLD, _TRIALS = 2.0, 3


def affordable_hold(closure: Closure) -> float:
    """The seconds after which this hold's error, growing steadily from the keyframes' own, would be too large."""
    own_db = max(closure.quiet_db, _NOISIEST_KEYFRAMES_DB)
    error, own, allowed = (10 ** (-db / 10) for db in (closure.db, own_db, min(GOOD_DB, own_db - SLACK_DB)))
    return closure.seconds / max((error - own) / (allowed - own), 1 / _MAX_GROWTH)


class HoldSearch:
    """Tries each hold that the one before says is affordable."""

    def __init__(self, shortest: float, longest: float) -> None:
        self.closures: list[Closure] = []
        self._limits, self._trials = (shortest, longest), 0

    @property
    def share(self) -> float:
        return self._trials / _TRIALS

    @property
    def next_hold(self) -> float:
        return float(np.clip(affordable_hold(self.closures[-1]) if self.closures else _FIRST_HOLD, *self._limits))

    @property
    def best_hold(self) -> float | None:
        """From the last two, as what moves differs from one hold to the next."""
        logs = [np.log(affordable_hold(closure)) for closure in self.closures[-2:]]
        return float(np.clip(np.exp(np.mean(logs)), *self._limits)) if logs else None

    def add(self, closure: Closure | None) -> None:
        self._trials += 1
        self.closures += [closure] if closure else []
