"""The drift calibration: how much earlier or later than the rest each pixel fires in front of a uniform board."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import datetime

import cv2
import numpy as np
from pydantic import BaseModel, ConfigDict, Field, field_validator

from capture_app.schema.json_file import VersionedJson, only_additions
from drivers.cameras.base import CameraInfo
from drivers.errors import UserError
from drivers.formats.events import Size
from drivers.formats.roi import Roi
from drivers.lenses.base import LensInfo

PATTERN_STEP = 0.002
DRIFT_MISMATCH = "The drift calibration does not match"  # Stored verdicts have these words.
ADAPTIVE_TOLERANCE = 1.5  # Adaptive mode's A_E and v_A take any value. Within this factor, a calibration fits them.


class DriftConditions(BaseModel):
    """What first-event times depend on, besides the scene."""

    camera: str
    lens: str
    biases: dict[str, int]
    zoom: int | None
    aperture: float
    speed: float

    def normalised(self) -> DriftConditions:
        """A bias of 0 is the same setting as none."""
        return self.model_copy(update={"biases": {name: value for name, value in sorted(self.biases.items()) if value}})

    def distance(self, other: DriftConditions) -> float:
        """0 for the same setting, and about 1 for each doubling of A_E or v_A. A zoom changes the pattern most."""
        biases = sum(abs(self.biases.get(name, 0) - other.biases.get(name, 0)) for name in self.biases | other.biases)
        iris = (_factor(self.aperture, other.aperture), _factor(self.speed, other.speed))
        return float(np.log2(iris).sum()) + biases / 50 + 4 * (self.zoom != other.zoom)

    @staticmethod
    def of(camera: CameraInfo, lens: LensInfo, aperture: float, speed: float) -> DriftConditions:
        return DriftConditions(
            camera=camera.serial,
            lens=lens.serial,
            biases=camera.settings.biases,
            zoom=lens.zoom,
            aperture=aperture,
            speed=speed,
        )


class DriftCalibration(VersionedJson):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")
    MIGRATIONS = (only_additions,)

    made: datetime
    width: int
    height: int
    openings: int
    conditions: DriftConditions | None  # None if it was made from a bare file.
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

    def delays(self, size: Size, roi: Roi | None = None) -> np.ndarray:
        """Returns the logarithm of T over its mean, for each pixel."""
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
            delays += (pattern - 128.0) * PATTERN_STEP
        return roi.cut(delays) if roi else delays

    def check_camera(self, serial: str) -> None:
        """Another sensor's pattern would add noise instead of removing it. An unknown serial passes."""
        own = self.conditions.camera if self.conditions else self.camera_serial
        if own and serial and own.casefold().lstrip("0") != serial.casefold().lstrip("0"):
            raise UserError(
                f"The drift calibration is for camera {own}, and the recording comes from camera {serial}. "
                "Give that camera's calibration, or leave --calibration out."
            )

    def mismatches(self, now: DriftConditions, tolerance: float = 1.0) -> list[str]:
        """A_E and v_A may be off by the factor `tolerance`."""
        names = {
            "camera": "camera",
            "lens": "lens",
            "biases": "biases",
            "zoom": "zoom",
            "aperture": "A_E",
            "speed": "v_A",
        }
        if not self.conditions:
            return []
        then, now = self.conditions.normalised(), now.normalised()
        near = [
            field for field in ("aperture", "speed") if _factor(getattr(then, field), getattr(now, field)) <= tolerance
        ]
        return [
            f"{name} was {getattr(then, field)} and is now {getattr(now, field)}"
            for field, name in names.items()
            if field not in near and getattr(then, field) != getattr(now, field)
        ]


def best_fit(calibrations: Iterable[DriftCalibration], now: DriftConditions | None) -> DriftCalibration | None:
    """The one made nearest to this setting, and of equals the newest."""

    def rank(one: DriftCalibration) -> tuple[float, float]:
        return one.conditions.distance(now) if one.conditions and now else np.inf, -one.made.timestamp()

    return min(calibrations, key=rank, default=None)


def _factor(one: float, other: float) -> float:
    return max(one, other) / max(min(one, other), 1e-6)


def _interpolation(pixels: int, knots: int) -> np.ndarray:
    return np.maximum(1 - np.abs(np.linspace(0, knots - 1, pixels)[:, None] - np.arange(knots)), 0)
