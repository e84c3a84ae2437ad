"""Estimates the sensor's response from one opening: the curve from first-event levels to true log intensity.

Events add up in true log intensity. The first events' times follow it only roughly, since bright pixels keep up with
the iris and dark ones lag. How the later events' times and the counts vary with the level tells which did what, and a
small network, fitted to simulated rigs by `models.training.response_fit`, reads the curve and the thresholds from that.
"""

import threading
from functools import cache
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from capture_app.analysis.keyframes.contrast_thresholds import ContrastThresholds

GRAPH = Path(__file__).parents[2] / "bundles/response.onnx"  # It serves every bundle.
OUTPUTS = "slopes", "gain", "asymmetry"  # For each bin, and for the thresholds.
EDGES = np.array([0, 0.01, 0.03, 0.07, 0.13, 0.22, 0.35, 0.5, 0.65, 0.78, 0.87, 0.93, 0.97, 0.99, 1])  # Of the bins.
MIDDLE = 7
_OVERVIEW = [2, 5, MIDDLE, 9, 12]  # Each bin is shown these others.
_MIN_EVENTS, _MIN_PIXELS = 2, 400
_running = threading.Lock()


class Response(NamedTuple):
    thresholds: ContrastThresholds
    levels: np.ndarray = np.zeros(1)  # Each bin's first-event level.
    slopes: np.ndarray = np.ones(1)  # Of the true log intensity against that.

    def curve(self, levels: np.ndarray) -> np.ndarray:
        """Takes evenly rising levels. Zero stays zero."""
        curve = np.cumsum(np.interp(levels, self.levels, self.slopes)) * (levels[1] - levels[0])
        return curve - np.interp(0, levels, curve) + np.clip(0, levels[0], levels[-1])


def by_bin(key: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Returns the usual value of each row of `values` in each bin of `key`. Moving and hot pixels are left out."""
    groups = np.split(np.argsort(key, kind="stable"), (EDGES[1:-1] * len(key)).astype(int))
    ordered = (np.sort(values[:, group]) for group in groups)
    return np.array([part[:, part.shape[1] // 4 : part.shape[1] - part.shape[1] // 4].mean(1) for part in ordered])


def features(bins: np.ndarray, thresholds: ContrastThresholds) -> np.ndarray | None:
    """`bins` holds the levels of the timed events, the rise and the fall in events, and whether some stayed silent.

    They come as planes of one column, with a row for each bin. There are none for a filtered or a dim opening.
    """
    level, later, counts, silent = np.split(bins, [1, 4, 6], axis=1)
    if counts[MIDDLE, 0] <= _MIN_EVENTS:
        return None
    sizes = np.log1p(np.abs(counts))
    centred = (level - level[MIDDLE]) / 2, (counts - counts[MIDDLE]) / 6
    own = np.hstack([level / 3, *centred, later - level, sizes - 2, np.minimum(-3 * np.diff(sizes), 2), silent])
    shared = np.append(own[_OVERVIEW], 2 * np.log(np.divide(thresholds[:2], 0.25)))
    return np.hstack([own, np.tile(shared, (len(own), 1))]).T[..., None].astype(np.float32, "C")


@cache
def _network(graph: Path) -> cv2.dnn.Net:
    """OpenCV runs it, since a verdict rests on keyframes and must come even where ONNX Runtime does not load."""
    return cv2.dnn.readNetFromONNX(np.fromfile(graph, np.uint8))


def estimate_response(key: np.ndarray, values: np.ndarray, thresholds: ContrastThresholds) -> Response:
    """Takes a sample of the pixels, as `by_bin` does, and the thresholds that the counts alone suggest."""
    if len(key) < _MIN_PIXELS or (inputs := features(bins := by_bin(key, values), thresholds)) is None:
        return Response(thresholds)
    with _running:
        _network(GRAPH).setInput(inputs[None])
        slopes, gain, asymmetry = (output.flatten() for output in _network(GRAPH).forward(OUTPUTS))
    return Response(thresholds.scaled(gain.item(), asymmetry.item()), np.maximum.accumulate(bins[:, 0]), slopes)
