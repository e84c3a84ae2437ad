"""The drift matrix: how much earlier or later than the rest each pixel fires in front of a uniform board."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path

import cv2
import numpy as np
from pydantic import BaseModel, ConfigDict, Field, field_validator

from capture_app.keyframes.levels import EXPONENT, sample
from capture_app.keyframes.maker import Keyframe
from capture_app.places import calibration_path
from capture_app.stored import Stored, only_additions
from drivers.cameras.base import CameraInfo
from drivers.errors import UserError
from drivers.events.batch import Size
from drivers.events.roi import Roi
from drivers.lenses.base import LensInfo

FEWEST_OPENINGS = 3

_GRID_COLUMNS = 33
_DEGREE = 4
_LEAST_FIRED = 0.97
_MOST_TEXTURE = 0.06  # Of the first-event times, beside their smooth part.
_MOST_SPREAD = 0.5
_PATTERN_STEP = 0.002


class Conditions(BaseModel):
    """What first-event times depend on, besides the scene."""

    camera: str
    lens: str
    biases: dict[str, int]
    zoom: int | None
    aperture: float
    speed: float

    @staticmethod
    def of(camera: CameraInfo, lens: LensInfo, aperture: float, speed: float) -> Conditions:
        return Conditions(
            camera=camera.serial,
            lens=lens.serial,
            biases=camera.settings.biases,
            zoom=lens.zoom,
            aperture=aperture,
            speed=speed,
        )


class DriftCalibration(Stored):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")
    MIGRATIONS = (only_additions,)

    made: datetime
    width: int
    height: int
    openings: int
    conditions: Conditions | None  # None if it was made from a bare file.
    camera_serial: str = ""  # A bare file's header may name it too. Format 1 has it only among the conditions.
    # The logarithm of T over its mean, on a regular grid whose corners are the sensor's.
    matrix: list[list[float]] = Field(min_length=2)
    pattern: bytes = b""  # Each pixel's own share of it, as a grey PNG in which 128 is none.

    @field_validator("matrix")
    @classmethod
    def _rectangular(cls, rows: list[list[float]]) -> list[list[float]]:
        if len({len(row) for row in rows}) != 1 or len(rows[0]) < 2:
            raise ValueError("its rows must be equally long")
        return rows

    def __str__(self) -> str:
        return f"From {self.openings} openings: left edge against right, {self.left_to_right:+.2%} in time."

    @property
    def left_to_right(self) -> float:
        """How much later the left edge fires than the right, as a share."""
        matrix = np.array(self.matrix)
        return float(-np.polyfit(np.linspace(0, 1, matrix.shape[1]), matrix.mean(axis=0), 1)[0])

    def level_offsets(self, size: Size, roi: Roi | None = None) -> np.ndarray:
        if size != (self.width, self.height):
            raise UserError(
                f"The drift calibration is for a {Size(self.width, self.height)} sensor, not {size}. "
                "Run `calibrate drift` with this camera."
            )
        matrix = np.array(self.matrix)
        down, across = (_interpolation(*sides) for sides in zip(size.shape, matrix.shape, strict=True))
        delays = down @ matrix @ across.T
        if self.pattern:
            pattern = cv2.imdecode(np.frombuffer(self.pattern, np.uint8), cv2.IMREAD_GRAYSCALE)
            if pattern is None or pattern.shape != size.shape:
                raise UserError("The drift calibration's pattern is damaged. Run `calibrate drift` again.")
            delays += (pattern - 128.0) * _PATTERN_STEP
        offsets = (-EXPONENT * delays).astype(np.float32)
        return roi.cut(offsets) if roi else offsets

    def check_camera(self, serial: str) -> None:
        """Another sensor's pattern would add noise instead of removing it. An unknown serial passes."""
        own = self.conditions.camera if self.conditions else self.camera_serial
        if own and serial and own.casefold().lstrip("0") != serial.casefold().lstrip("0"):
            raise UserError(
                f"The drift calibration is for camera {own}, and the recording comes from camera {serial}. "
                "Give that camera's calibration, or leave --calibration out."
            )

    def mismatches(self, now: Conditions) -> list[str]:
        names = {
            "camera": "camera",
            "lens": "lens",
            "biases": "biases",
            "zoom": "zoom",
            "aperture": "A_E",
            "speed": "v_A",
        }
        then = self.conditions
        return [
            f"{name} was {getattr(then, field)} and is now {getattr(now, field)}"
            for field, name in names.items()
            if then and getattr(then, field) != getattr(now, field)
        ]


def _interpolation(pixels: int, knots: int) -> np.ndarray:
    return np.maximum(1 - np.abs(np.linspace(0, knots - 1, pixels)[:, None] - np.arange(knots)), 0)


def rig_calibration_path(camera: CameraInfo, lens: LensInfo) -> Path:
    return calibration_path("drift", camera.serial, lens.serial, f"{camera.width}x{camera.height}")


def rig_calibration(camera: CameraInfo, lens: LensInfo) -> DriftCalibration | None:
    path = rig_calibration_path(camera, lens)
    return DriftCalibration.load(path) if path.exists() else None


def _fixed_pattern(one: np.ndarray, other: np.ndarray) -> bytes:
    """Takes the delays in two parts, from different openings. Their sum counts as far as they agree."""
    one, other = (part - cv2.blur(part, (9, 9)) for part in (one, other))  # Anything wider may be the board's.
    repeating = np.clip(4 * np.mean(one * other) / (np.mean((one + other) ** 2) + 1e-12), 0, 1)
    pattern = np.clip(np.round(128 + repeating * (one + other) / _PATTERN_STEP), 0, 255)
    return cv2.imencode(".png", pattern.astype(np.uint8))[1].tobytes()


def measure_drift(keyframes: Iterable[Keyframe], conditions: Conditions | None) -> DriftCalibration:
    """The keyframes must be neither denoised nor already corrected."""
    halves, openings, fired = [np.zeros(())] * 2, 0, 1.0
    for keyframe in keyframes:
        assert keyframe.opening is not None
        scores = keyframe.opening.scores
        fired = min(fired, scores.fired)
        if scores.saturated:  # Its times tell more of the readout than of the iris.
            continue
        halves[openings % 2] = halves[openings % 2] + (np.median(sample(keyframe.levels)) - keyframe.levels)
        openings += 1
    if openings < FEWEST_OPENINGS:
        raise UserError(
            f"Calibration needs at least {FEWEST_OPENINGS} unsaturated openings, and found {openings}. "
            "Check that the iris moves; if openings saturate, dim the board."
        )
    delays = (halves[0] + halves[1]) / (EXPONENT * openings)
    height, width = delays.shape

    def basis(points: int) -> np.ndarray:
        return np.polynomial.legendre.legvander(np.linspace(-1, 1, points), _DEGREE)

    terms = np.linalg.pinv(basis(height)) @ delays @ np.linalg.pinv(basis(width)).T
    smooth = basis(height) @ terms @ basis(width).T
    uneven = cv2.blur(delays - smooth, (5, 5)).std() > _MOST_TEXTURE or np.ptp(smooth) > _MOST_SPREAD
    faults = {"The view is not uniform.": uneven, f"{1 - fired:.0%} of the pixels stayed dark.": fired < _LEAST_FIRED}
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
