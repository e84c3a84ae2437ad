"""The contact sheet of a sweep: a row for each speed, a column for each aperture."""

from collections.abc import Sequence
from itertools import groupby

import cv2
import numpy as np

from capture_app.schema.drift import DriftCalibration
from capture_app.tuning.ranking import Trial

_WIDTH, _CAPTION, _BORDER = 300, 44, 4


def _tile(trial: Trial, best: bool, height: int, spot: tuple[int, int]) -> np.ndarray:
    tile = np.full((height + _CAPTION, _WIDTH), 255 * best, np.uint8)
    if trial.pictures:
        picture = trial.pictures[-1]
        tile[:height] = cv2.resize(picture, (_WIDTH, height), interpolation=cv2.INTER_AREA)
        side = height // 3  # A detail, magnified: at this size, noise and blur would not show.
        reach = max(side * min(picture.shape[1], 2 * _WIDTH) // (4 * _WIDTH), 1)
        middle = cv2.getRectSubPix(picture, (reach, reach), spot)
        tile[height - side - 2 : height, -side - 2 :] = 255
        tile[height - side : height, -side:] = cv2.resize(middle, (side, side), interpolation=cv2.INTER_NEAREST)
    for line, text in enumerate(["BEST: " * best + str(trial.setting), trial.outcome]):
        origin = 4, height + 17 + 19 * line
        cv2.putText(tile, text, origin, cv2.FONT_HERSHEY_SIMPLEX, 0.45, (255 * (not best),), 1, cv2.LINE_AA)
    return np.pad(tile, _BORDER, constant_values=255 * best)


def contact_sheet(trials: Sequence[Trial], best: Trial | None) -> np.ndarray:
    pictures = [trial.pictures[-1] for trial in trials if trial.pictures] or [np.zeros((9, 16), np.uint8)]
    rows, columns = pictures[0].shape
    detail = np.min([cv2.blur(np.abs(cv2.Laplacian(picture, cv2.CV_32F)), (21, 21)) for picture in pictures], axis=0)
    x, y = cv2.minMaxLoc(detail)[3]  # The busiest place that nothing passed through.
    spot = x, y
    height = min(max(_WIDTH * rows // columns, 12), 2 * _WIDTH)
    groups = groupby(trials, lambda trial: (trial.setting.speed, trial.setting.bias_diff_on))
    strips = [np.hstack([_tile(trial, trial is best, height, spot) for trial in group]) for _, group in groups]
    widest = max(strip.shape[1] for strip in strips)
    return np.vstack([np.pad(strip, [(0, 0), (0, widest - strip.shape[1])]) for strip in strips])


def drift_picture(calibration: DriftCalibration) -> tuple[np.ndarray, str]:
    """In RGB, with its caption."""
    matrix = np.array(calibration.matrix)
    reach = max(float(np.abs(matrix).max()), 1e-6)
    grey = cv2.resize((127.5 * (1 + matrix / reach)).astype(np.uint8), None, fx=20, fy=20)
    caption = f"{calibration}\nBright is up to {reach:.1%} late, and dark as much early."
    return cv2.applyColorMap(grey, cv2.COLORMAP_CIVIDIS)[..., ::-1], caption
