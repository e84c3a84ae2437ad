"""The drift matrix: how much earlier or later than the rest each pixel fires in front of a uniform board."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import UTC, datetime

import cv2
import numpy as np

from capture_app.analysis.keyframes.intensity import EXPONENT, sample
from capture_app.analysis.keyframes.maker import Keyframe
from capture_app.schema.drift import PATTERN_STEP, DriftCalibration, DriftConditions
from drivers.errors import UserError

MIN_OPENINGS = 3

_GRID_COLUMNS = 33
_DEGREE = 4
_MIN_FIRED = 0.97
_MAX_TEXTURE = 0.06  # Of the first-event times, beside their smooth part.
_MAX_SPREAD = 0.5


def _fixed_pattern(one: np.ndarray, other: np.ndarray) -> bytes:
    """Takes the delays in two parts, from different openings. Their sum counts as far as they agree."""
    one, other = (part - cv2.blur(part, (9, 9)) for part in (one, other))  # Anything wider may be the board's.
    repeating = np.clip(4 * np.mean(one * other) / (np.mean((one + other) ** 2) + 1e-12), 0, 1)
    pattern = np.clip(np.round(128 + repeating * (one + other) / PATTERN_STEP), 0, 255)
    return cv2.imencode(".png", pattern.astype(np.uint8))[1].tobytes()


def measure_drift(
    keyframes: Iterable[Keyframe], conditions: DriftConditions | None, corrected_by: np.ndarray | float = 0.0
) -> DriftCalibration:
    """`corrected_by` is what an earlier calibration has taken off the keyframes' levels."""
    halves, openings, fired = [np.zeros(())] * 2, 0, 1.0
    for keyframe in keyframes:
        assert keyframe.opening is not None and keyframe.level is not None
        scores = keyframe.opening.scores
        fired = min(fired, scores.fired)
        if scores.saturated:  # Its times tell more of the readout than of the iris.
            continue
        level = keyframe.level + corrected_by
        halves[openings % 2] = halves[openings % 2] + np.median(sample(level)) - level
        openings += 1
    if openings < MIN_OPENINGS:
        raise UserError(
            f"Calibration needs at least {MIN_OPENINGS} unsaturated openings, and found {openings}. "
            "Check that the iris moves; if openings saturate, dim the board."
        )
    delays = (halves[0] + halves[1]) / (EXPONENT * openings)
    height, width = delays.shape

    def basis(points: int) -> np.ndarray:
        return np.polynomial.legendre.legvander(np.linspace(-1, 1, points), _DEGREE)

    terms = np.linalg.pinv(basis(height)) @ delays @ np.linalg.pinv(basis(width)).T
    smooth = basis(height) @ terms @ basis(width).T
    uneven = cv2.blur(delays - smooth, (5, 5)).std() > _MAX_TEXTURE or np.ptp(smooth) > _MAX_SPREAD
    faults = {"The view is not uniform.": uneven, f"{1 - fired:.0%} of the pixels stayed dark.": fired < _MIN_FIRED}
    if found := " ".join(fault for fault, applies in faults.items() if applies):
        raise UserError(f"{found} Fill the view with an evenly lit white board, out of focus, and retry.")
    terms[0, 0] = 0
    matrix = basis(max(round(_GRID_COLUMNS * height / width), 2)) @ terms @ basis(_GRID_COLUMNS).T
    return DriftCalibration(
        made=datetime.now(UTC),
        width=width,
        height=height,
        openings=openings,
        conditions=conditions,
        matrix=matrix.round(6).tolist(),
        pattern=_fixed_pattern(halves[0] / (EXPONENT * openings), halves[1] / (EXPONENT * openings)),
    )
