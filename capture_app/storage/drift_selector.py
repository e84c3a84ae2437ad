"""Gives each opening the drift calibration that fits its setting."""

from collections.abc import Callable, Sequence

import numpy as np

from capture_app.schema.drift import DriftCalibration, DriftConditions, best_fit
from capture_app.schema.journal import JournalEntry
from capture_app.schema.take import Take
from drivers.formats.events import Size
from drivers.formats.roi import Roi

ConditionsAt = Callable[[int], DriftConditions | None]


def conditions_in(take: Take, journal: Sequence[JournalEntry], t_us: float) -> DriftConditions:
    first = DriftConditions.of(take.camera, take.lens, take.schedule.aperture, take.schedule.speed)
    fields = first.model_dump()
    for entry in journal:
        if entry.t_us <= t_us and entry.kind in ("schedule", "camera"):
            fields |= {name: entry.details[name] for name in ("aperture", "speed", "biases") if name in entry.details}
    try:
        return DriftConditions(**fields)
    except ValueError:  # A damaged journal does not keep a take shut.
        return first


class DriftSelector:
    """Refuses calibrations of another size at once. There must be at least one."""

    def __init__(
        self, calibrations: Sequence[DriftCalibration], size: Size, roi: Roi | None, conditions_at: ConditionsAt
    ) -> None:
        self._calibrations, self._size, self._roi, self._conditions_at = calibrations, size, roi, conditions_at
        for calibration in calibrations:
            self._latest = calibration, calibration.delays(size, roi)

    def __call__(self, t_us: int) -> np.ndarray:
        """Returns the `delays` for the opening at this time."""
        calibration = best_fit(self._calibrations, self._conditions_at(t_us))
        if calibration and calibration is not self._latest[0]:
            self._latest = calibration, calibration.delays(self._size, self._roi)
        return self._latest[1]
